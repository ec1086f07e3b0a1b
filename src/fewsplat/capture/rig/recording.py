"""A rig's frames on one clock. They are decoded as they are asked for, and none is kept."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, repeat
from pathlib import Path

import numpy as np

from fewsplat.capture.calibrate import flipped, with_camera
from fewsplat.capture.decode import MIN_SIDE
from fewsplat.capture.folder import listed, meant_by, require_distinct_stems
from fewsplat.capture.masks import find_masks, with_mask
from fewsplat.capture.photo import Capture, Photo
from fewsplat.capture.place import place
from fewsplat.capture.rig import clock
from fewsplat.capture.rig.calibration import find_calibration
from fewsplat.capture.rig.feeds import Feed, frame_times
from fewsplat.capture.rig.layouts import find_feeds
from fewsplat.capture.settings import CaptureSettings
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.kept import kept

log = logging.getLogger(__name__)

MAX_FRAMES = 3600
MAX_CAMERAS = 64
_BLACK = 16  # the level that no pixel of a black frame reaches


def black(photo: Photo) -> bool:
    return bool(photo.pixels.max() < _BLACK)


@dataclass(frozen=True, eq=False)
class Track:
    """One camera of a recording."""

    feed: Feed
    first: Photo  # its first picture: the camera, lens and mask file that every frame has
    times: Array  # each frame's, in seconds
    size: int
    lead: int = 0  # black frames before that picture. They keep their time, but belong to no instant

    def read(self, indices: Sequence[int]) -> Iterator[Photo]:
        """The frames at ascending `indices`, undistorted."""
        first, source = self.first, self.first.source
        assert source is not None
        for index, photo in zip(indices, self.feed.read(indices, self.size), strict=False):
            if photo.pixels.shape != first.pixels.shape:
                where = self.feed.pictures[index] if self.feed.pictures else self.feed.path
                raise InputError(
                    f"{where} changes the size of {first.name} at frame {index}; give each camera frames of one size"
                )
            photo = with_mask(photo, source.mask_path)
            photo = with_camera(flipped(photo) if source.flipped else photo, first.camera, source.distortion)
            yield replace(photo, source=None)

    def sample(self, indices: Sequence[int]) -> list[Photo]:
        """A few frames far apart, which a stage that is cut short need not decode again.

        The others stand in, by turns, for those that are black.
        """
        photos = list(kept(self.read, indices, Photo, Camera))
        others = cycle([photo for photo in photos if not black(photo)] or [replace(self.first, source=None)])
        return [next(others) if black(photo) else photo for photo in photos]


@dataclass(frozen=True, eq=False)
class Frame:
    camera: int  # its track's place in the recording
    time: float  # in instants; within a half of the one that it belongs to
    photo: Photo


@dataclass(frozen=True, eq=False)
class Recording:
    """Instants come evenly at the fastest camera's rate, and are counted from when the earliest began.

    Only the first `clocked` cameras set that clock, so that others can be added without moving it.
    """

    tracks: tuple[Track, ...]
    posed: bool
    clocked: int = MAX_CAMERAS

    @property
    def first_frames(self) -> Capture:
        return Capture(tuple(track.first for track in self.tracks), self.posed)

    @cached_property
    def period(self) -> float:
        """Seconds between instants."""
        return clock.period([track.times for track in self.tracks[: self.clocked]])

    @cached_property
    def times(self) -> list[Array]:
        """Each camera's frames, in instants."""
        times = [track.times for track in self.tracks]
        return clock.in_instants(times, times[: self.clocked])

    @cached_property
    def indices(self) -> Array:
        """(cameras, instants): the frame nearest each instant, or -1 where a camera has none."""
        end = max(round(times[-1]) for times in self.times[: self.clocked]) + 1
        indices = np.full((len(self.tracks), end), -1)
        for row, times, track in zip(indices, self.times, self.tracks, strict=True):
            order = np.argsort(-np.abs(times - np.rint(times)))  # the nearest is written last
            order = order[(order >= track.lead) & (times[order] > -0.5) & (times[order] < end - 0.5)]
            row[np.rint(times[order]).astype(int)] = order
        return indices

    @cached_property
    def span(self) -> range:
        """From the first to the last instant that two cameras saw."""
        shared = np.flatnonzero((self.indices >= 0).sum(axis=0) > 1)
        return range(shared[0], shared[-1] + 1) if len(shared) else range(0)

    def instants(self, wanted: Sequence[int]) -> Iterator[list[Frame]]:
        """The frames of each of the ascending instants. A black one is a dropout, unless all cameras went dark."""
        indices, named = self.indices[:, wanted], set[int]()
        streams = [track.read(row[row >= 0].tolist()) for track, row in zip(self.tracks, indices, strict=True)]
        for instant, column in zip(wanted, indices.T, strict=True):
            frames = [
                Frame(camera, float(self.times[camera][index]), next(streams[camera]))
                for camera, index in enumerate(column)
                if index >= 0
            ]
            dark = {frame.camera for frame in frames if black(frame.photo)}
            lost = set() if 1 < len(dark) == len(frames) else dark
            for camera in sorted(lost - named):
                name = self.tracks[camera].feed.name
                log.warning("Left out black frames of %s, the first at frame %d", name, instant)
            named |= lost
            yield [frame for frame in frames if frame.camera not in lost]


def chosen(feeds: Sequence[Feed], views: Sequence[str], root: Path) -> list[Feed]:
    """Those that `views` name, in that order, or else all."""
    by_name = {feed.name: feed for feed in feeds}
    names = [name for view in views for name in meant_by(view, by_name, root)] or by_name
    return [by_name[name] for name in dict.fromkeys(names)]


def load_recording(root: Path, settings: CaptureSettings) -> Recording:
    """The chosen cameras, in the order that they are named in, each by its own clock."""
    if settings.size < MIN_SIDE:
        raise InputError(f"--size {settings.size} is too small; give at least {MIN_SIDE}")
    every = find_feeds(root)
    names = [feed.name for feed in every]
    feeds = chosen(every, settings.views, root)
    require_distinct_stems((feed.name for feed in feeds), root)
    if len(feeds) > MAX_CAMERAS:
        raise InputError(f"{root} has {len(feeds)} cameras and the limit is {MAX_CAMERAS}; choose with --views")
    where, cameras = (None if settings.unposed else find_calibration(root, every)) or (None, {})
    if where and not all(feed.name in cameras for feed in feeds):
        stated = listed((given.name for given in cameras.values()), 12)
        remedy = "choose some with --views" if cameras.keys() & names else "name each clip as its camera"
        raise InputError(
            f"{where} has the cameras {stated}, but {root} holds {listed(names, 12)}; give the "
            f"calibration of these, {remedy}, or pass --unposed"
        )
    if where and not settings.views and (absent := [name for name in cameras if name not in names]):
        log.warning("Left out %s: named in %s, but not found", listed(absent), where)
    if strays := [path.relative_to(root) for feed in feeds for path in feed.strays]:
        log.warning("Left out %s: not named like the other frames", listed(strays))
    times = frame_times(feeds, every)
    for feed, stamps in zip(feeds, times, strict=True):
        if len(stamps) > MAX_FRAMES:
            raise InputError(f"{feed.path} has {len(stamps)} frames and the limit is {MAX_FRAMES}; trim it")
    masks = find_masks([feed.name for feed in feeds], root, settings.masks)
    leads, pictures = zip(*(_opening(f, len(t), settings.size) for f, t in zip(feeds, times, strict=True)), strict=True)
    if late := [f"{lead} of {feed.name}" for feed, lead in zip(feeds, leads, strict=True) if lead]:
        log.warning("Left out black frames at the start: %s", listed(late))
    firsts = [with_mask(picture, masks.get(picture.name)) for picture in pictures]
    firsts = place(firsts, cameras, where) if where else firsts
    tracks = map(Track, feeds, firsts, times, repeat(settings.size), leads)
    return Recording(tuple(tracks), posed=where is not None)


def _opening(feed: Feed, count: int, size: int) -> tuple[int, Photo]:
    """The first frame that is not black and its index, or frame 0 if that would leave no clip."""
    lit = ((i, photo) for i, photo in enumerate(feed.read(range(count - 1), size)) if not black(photo))
    return next(lit, None) or (0, next(feed.read([0], size)))
