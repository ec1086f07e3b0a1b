"""One camera's frames, and their times."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewsplat.capture import video
from fewsplat.capture.decode import read_photo
from fewsplat.capture.photo import Photo, stem
from fewsplat.capture.rig import clock
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

FOLDER_FPS = 30.0
"""The rate taken for folders of frames, which state none."""


@dataclass(frozen=True, eq=False)
class Feed:
    name: str  # of the video or the folder
    path: Path
    pictures: tuple[Path, ...] = ()  # in order of time; none for a video
    strays: tuple[Path, ...] = ()  # pictures among them that are no frames

    @property
    def stem(self) -> str:
        return stem(self.name)

    def read(self, indices: Sequence[int], size: int) -> Iterator[Photo]:
        """The frames at ascending `indices`, decoded as they are asked for, under the camera's name."""
        if self.pictures:
            photos: Iterator[Photo] = (read_photo(self.pictures[i], self.name, size) for i in indices)
        else:
            photos = video.read_frames(self.path, list(map(video.frame_name, indices)), size, detail=False)
        return (replace(photo, name=self.name, device=(self.name,)) for photo in photos)

    @property
    def numbers(self) -> list[int]:
        """The frame numbers in the pictures' names, or else their places."""
        digits = [re.findall(r"\d+", path.stem) for path in self.pictures]
        if len(set(map(len, digits))) == 1:
            varying = [part for part in zip(*digits, strict=True) if len(set(part)) > 1]
            if len(varying) == 1 and (np.diff(numbers := list(map(int, varying[0]))) > 0).all():
                return numbers
        return list(range(len(digits)))


def frame_times(feeds: Sequence[Feed], every: Sequence[Feed]) -> list[Array]:
    """Seconds, by its own clock, for some of `every` camera. Folders whose frame numbers overlap share a clock."""
    numbers = {feed: np.array(feed.numbers) for feed in feeds if feed.pictures}
    shared = min(n[0] for n in numbers.values()) if numbers and numbered_alike(list(numbers)) else None
    step = min((np.median(np.diff(n)) for n in numbers.values() if len(n) > 1), default=1)
    times, fps = [], _folder_fps(every) if numbers else FOLDER_FPS
    for feed in feeds:
        if feed in numbers:
            times.append((numbers[feed] - (numbers[feed][0] if shared is None else shared)) / step / fps)
        else:
            stamps = video.frame_times(feed.path)
            times.append(stamps - stamps[0])
        if len(times[-1]) < 2:
            raise InputError(f"{feed.path} has one frame; give a clip, or put one photo per camera in a folder")
    return times


def _folder_fps(feeds: Sequence[Feed]) -> float:
    """Beside videos, frames are likely to come from one like them."""
    clips = (video.frame_times(feed.path) for feed in feeds if not feed.pictures)
    return next((1 / clock.period([times]) for times in clips if len(times) > 1), FOLDER_FPS)


def numbered_alike(feeds: Sequence[Feed]) -> bool:
    """Whether the folders number their frames alike."""
    spans = np.array([(numbers[0], numbers[-1]) for numbers in (feed.numbers for feed in feeds)])
    return bool(2 * (spans[:, 1].min() - spans[:, 0].max()) >= np.ptp(spans, axis=1).min())
