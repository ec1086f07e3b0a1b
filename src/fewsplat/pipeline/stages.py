"""Finished stages, kept in the output folder so that the same command need not run them again."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np

import fewsplat
from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.photo import Capture, Distortion, Photo
from fewsplat.capture.rig.recording import Recording
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal, replayed
from fewsplat.runtime.kept import any_kept, clear, keeping
from fewsplat.runtime.records import read_record, write_record

log = logging.getLogger(__name__)

T = TypeVar("T")
Lens = tuple[Camera, Distortion]
Result = tuple[Capture, list[DepthPrior]]


def digest(parts: Iterable[object]) -> str:
    """Of arrays by their contents, of paths by the names, sizes and times of their files, and of the rest as text."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            files = sorted(path for path in (part, *part.rglob("*")) if path.is_file())
            part = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        total.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return total.hexdigest()[:16]


def contents(capture: Capture) -> list[object]:
    """All that a stage can read of a capture, for `digest`."""
    parts: list[object] = [capture.posed]
    for photo in capture.photos:
        parts += [photo.name, photo.pixels, photo.mask, photo.camera.intrinsics, photo.camera.cam_from_world]
    return parts


def footage(recording: Recording) -> list[object]:
    """All that a stage can read of a recording, for `digest`."""
    parts = contents(recording.first_frames)
    for track in recording.tracks:
        parts += [track.times, *(track.feed.pictures or [track.feed.path])]
    return parts


@cache
def code_digest() -> str:
    """Of this package, wherever it is installed."""
    root = Path(fewsplat.__file__).parent
    files = (path for pattern in ("*.py", "*.safetensors") for path in sorted(root.rglob(pattern)))
    return digest(np.fromfile(path, np.uint8) for path in files)


def stage_key(inputs: Iterable[object]) -> str:
    """Equal only if the same code is given the same inputs."""
    return digest([code_digest(), *inputs])


@dataclass(frozen=True)
class Stages:
    """Without a `folder`, nothing is kept."""

    folder: Path | None
    settings: Sequence[object]  # what any stage may depend on
    journal: Journal
    slow_only: bool = False  # whether a stage that was too quick to keep any job is left to run again

    def run(self, name: str, inputs: Iterable[object], stage: Callable[[], T], kinds: Iterable[type] = ()) -> T:
        """What `stage` gives, which is a record of `kinds`: from the last run, if that had the same `inputs`."""
        if self.folder is None:
            return stage()
        file, key = self.folder / f"{name}.safetensors", stage_key([*self.settings, *inputs])
        with suppress(InputError, FileNotFoundError):
            if (found := read_record(file, kinds))[0] == key:
                log.info("Reusing the %s of the last run", name)
                clear(self.folder, name)  # it may have been killed while it cleared up
                return replayed(*found[1:])
        earlier = len(self.journal.warnings)
        with keeping(self.folder, name, key, self.journal):
            result = stage()
            if not self.slow_only or any_kept(self.folder, name, key):
                write_record(file, (key, result, self.journal.warnings[earlier:]))
        return result

    def jobs(self, name: str, inputs: Iterable[object] = ()) -> AbstractContextManager[None]:
        """For a stage whose result is kept elsewhere: only its jobs are kept, until it ends."""
        if self.folder is None:
            return nullcontext()
        return keeping(self.folder, name, stage_key([*self.settings, *inputs]), self.journal)

    def on_capture(self, name: str, capture: Capture, stage: Callable[[], Result]) -> Result:
        """For a stage that chooses among the photos and sets their cameras. Their pixels are not kept."""

        def lean() -> tuple[dict[str, Lens], Array | None, list[DepthPrior]]:
            result, priors = stage()
            return {photo.name: _lens(photo) for photo in result.photos}, result.points, priors

        lenses, points, priors = self.run(name, contents(capture), lean, (Camera, Distortion, DepthPrior))
        by_name = {photo.name: photo for photo in capture.photos}
        photos = (_with_lens(by_name[name], lens, capture.posed) for name, lens in lenses.items())
        return Capture(tuple(photos), True, points), priors

    def on_recording(self, name: str, recording: Recording, stage: Callable[[], Recording]) -> Recording:
        """For a stage that chooses among the tracks and sets their cameras and times."""

        def lean() -> dict[str, tuple[Lens, Array]]:
            return {track.first.name: (_lens(track.first), track.times) for track in stage().tracks}

        by_name = {track.first.name: track for track in recording.tracks}
        tracks = (
            replace(by_name[name], first=_with_lens(by_name[name].first, lens, recording.posed), times=times)
            for name, (lens, times) in self.run(name, footage(recording), lean, (Camera, Distortion)).items()
        )
        return replace(recording, tracks=tuple(tracks), posed=True)

    def pictures(self, name: str, recording: Recording, stage: Callable[[], Capture]) -> Capture:
        """For a stage that makes a picture for each track."""
        made = self.run(name, footage(recording), lambda: [(photo.pixels, photo.mask) for photo in stage().photos])
        pairs = zip(recording.first_frames.photos, made, strict=True)
        return Capture(tuple(replace(first, pixels=pixels, mask=mask) for first, (pixels, mask) in pairs), True)


def _lens(photo: Photo) -> Lens:
    return photo.camera, photo.distortion


def _with_lens(photo: Photo, lens: Lens, undistorted: bool) -> Photo:
    return replace(photo, camera=lens[0]) if undistorted else with_camera(photo, *lens)
