"""One camera's frames, and which inputs hold several cameras."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fewsplat.capture import video
from fewsplat.capture.colmap_files import find_model, read_model
from fewsplat.capture.decode import read_photo
from fewsplat.capture.folder import VIDEO_SUFFIXES, child, files, folded, natural, photo_folder, subfolders
from fewsplat.capture.photo import Photo, stem
from fewsplat.capture.rig import clock
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

FOLDER_FPS = 30.0
"""The rate taken for folders of frames, which state none."""
TECHNICOLOR = "cameras_parameters.txt"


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


def find_feeds(root: Path) -> list[Feed]:
    """The cameras of a recording, in natural order; none if `root` is some other input."""
    with suppress(OSError):
        feeds = _completed(_videos(root) or _technicolor(root) or _folders(root) or _filed_videos(root), root)
        return feeds if len(feeds) > 1 else []
    return []


def frame_times(feeds: Sequence[Feed], every: Sequence[Feed]) -> list[Array]:
    """Seconds, by its own clock, for some of `every` camera. Folders whose frame numbers overlap share a clock."""
    numbers = {feed: np.array(feed.numbers) for feed in feeds if feed.pictures}
    shared = min(n[0] for n in numbers.values()) if numbers and _overlap(list(numbers)) else None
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


def _videos(root: Path) -> list[Feed]:
    paths = files(root, VIDEO_SUFFIXES) or files(child(root, "videos"), VIDEO_SUFFIXES)
    # Photos beside videos come first, unless they are too few to be the subject.
    return [Feed(path.name, path) for path in paths] if _photos_beside(paths, root) <= len(paths) else []


def _filed_videos(root: Path) -> list[Feed]:
    """A folder for each camera, with one video in it."""
    folders = [*_camera_folders(root), *_camera_folders(child(root, "videos"))]
    clips = ((folder, files(folder, VIDEO_SUFFIXES)) for folder in folders)
    feeds = [Feed(f.name, paths[0]) for f, paths in clips if len(paths) == 1 and _photos_beside(paths, f) <= 1]
    return feeds if photo_folder(root) == root and _photos_beside([], root) <= len(feeds) else []


def _photos_beside(videos: Sequence[Path], root: Path) -> int:
    """Thumbnails aside. A photo with the name of a MOV counts, as that is how a Live Photo is saved."""
    thumbnails = {path.stem for path in videos if path.suffix.lower() != ".mov"}
    return sum(path.stem not in thumbnails for path in files(photo_folder(root)))


def _completed(feeds: list[Feed], root: Path) -> list[Feed]:
    """With the cameras that are saved in another form. Only their names tell them from other folders."""
    if not feeds:
        return []
    stems, patterns = [natural(feed.stem)[0] for feed in feeds], {_pattern(feed.stem) for feed in feeds}
    others = [*_filed_videos(root), *(feed for feed in _frame_folders(root) if len(feed.pictures) > 1)]
    more = [feed for feed in others if natural(feed.stem)[0] not in stems and _pattern(feed.stem) in patterns]
    return sorted(feeds + more, key=lambda feed: natural(feed.name))


def _technicolor(root: Path) -> list[Feed]:
    """All frames lie in one folder, named Scene_undist_FRAME_CAMERA."""
    cameras = defaultdict(list)
    for path in files(root) if child(root, TECHNICOLOR).is_file() else ():
        if match := re.fullmatch(r".*_\d+_(\d+)", path.stem):
            cameras[match[1]].append(path)
    return [Feed(name, root, tuple(cameras[name])) for name in sorted(cameras, key=natural)]


def _folders(root: Path) -> list[Feed]:
    folder, feeds = photo_folder(root), _frame_folders(root)
    if len(feeds) < 2 or len(files(folder)) > 1 or child(root, "transforms.json").exists():
        return []
    if model := find_model(root):
        # A still scene's model has a camera for each photo; a rig's has one for each folder.
        named = {stem(given.name.split("/")[0]) for given in read_model(model) if "/" not in given.name}
        return (
            [feed for feed in feeds if feed.stem in named or len(feed.pictures) > 1]
            if named & {feed.stem for feed in feeds}
            else []
        )
    feeds = [feed for feed in feeds if len(feed.pictures) > 1]
    calibrated = files(root, (".yml", ".toml"))
    return feeds if len(feeds) > 1 and (calibrated or _overlap(feeds)) else []


def _frame_folders(root: Path) -> list[Feed]:
    return [
        _frames(path, found) for path in _camera_folders(photo_folder(root)) if (found := files(photo_folder(path)))
    ]


def _camera_folders(folder: Path) -> list[Path]:
    """One with cameras of its own is a scene."""
    scene = "sparse", "transforms.json", "poses_bounds.npy"
    return [path for path in subfolders(folder) if not any((path / name).exists() for name in scene)]


def _frames(folder: Path, pictures: Sequence[Path]) -> Feed:
    """Without the few pictures that are named unlike the rest, or that repeat a frame in another format."""
    usual, suffix = Counter((_pattern(path.stem), path.suffix) for path in pictures).most_common(1)[0][0]
    stems = {path.stem for path in pictures if path.suffix == suffix}
    odd = {p for p in pictures if _pattern(p.stem) != usual or (p.suffix != suffix and p.stem in stems)}
    odd = odd if 4 * len(odd) <= len(pictures) else set()
    return Feed(folder.name, folder, tuple(p for p in pictures if p not in odd), tuple(sorted(odd)))


def _pattern(name: str) -> str:
    """Equal for names that differ only in their numbers."""
    return re.sub(r"\d+", "0", folded(name))


def _overlap(feeds: Sequence[Feed]) -> bool:
    """Whether the folders number their frames alike."""
    spans = np.array([(numbers[0], numbers[-1]) for numbers in (feed.numbers for feed in feeds)])
    return bool(2 * (spans[:, 1].min() - spans[:, 0].max()) >= np.ptp(spans, axis=1).min())
