"""Finished stages, kept in the output folder so that the same command need not run them again."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

import fewsplat
from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.photo import Capture, Distortion
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal, replayed
from fewsplat.runtime.kept import keeping
from fewsplat.runtime.records import read_record, write_record

log = logging.getLogger(__name__)

T = TypeVar("T")
Result = tuple[Capture, list[DepthPrior]]


def digest(parts: Iterable[object]) -> str:
    """Of arrays by their contents, of paths by the names, sizes and times of their files, and of the rest as text."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            files = sorted(path for path in (part, *part.rglob("*")) if path.is_file() and path.suffix != ".pyc")
            part = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        total.update(np.ascontiguousarray(part).data if isinstance(part, np.ndarray) else repr(part).encode())
    return total.hexdigest()[:16]


def contents(capture: Capture) -> list[object]:
    """All that a stage can read of a capture, for `digest`."""
    parts: list[object] = [capture.posed]
    for photo in capture.photos:
        parts += [photo.name, photo.pixels, photo.mask, photo.camera.intrinsics, photo.camera.cam_from_world]
    return parts


def stage_key(inputs: Iterable[object]) -> str:
    """Equal only if the same code is given the same inputs."""
    return digest([Path(fewsplat.__file__).parent, *inputs])


@dataclass(frozen=True)
class Stages:
    """Without a `folder`, nothing is kept."""

    folder: Path | None
    settings: Sequence[object]  # what any stage may depend on
    journal: Journal

    def run(self, name: str, inputs: Iterable[object], stage: Callable[[], T], kinds: Iterable[type] = ()) -> T:
        """What `stage` gives, which is a record of `kinds`: from the last run, if that had the same `inputs`."""
        if self.folder is None:
            return stage()
        file, key = self.folder / f"{name}.safetensors", stage_key([*self.settings, *inputs])
        with suppress(InputError, FileNotFoundError):
            if (found := read_record(file, kinds))[0] == key:
                log.info("Reusing the %s of the last run", name)
                return replayed(*found[1:])
        earlier = len(self.journal.warnings)
        with keeping(self.folder, name, key, self.journal):
            result = stage()
            write_record(file, (key, result, self.journal.warnings[earlier:]))
        return result

    def on_capture(self, name: str, capture: Capture, stage: Callable[[], Result]) -> Result:
        """For a stage that chooses among the photos and sets their cameras. Their pixels are not kept."""

        def lean() -> tuple[dict[str, tuple[Camera, Distortion]], Array | None, list[DepthPrior]]:
            result, priors = stage()
            return {photo.name: (photo.camera, photo.distortion) for photo in result.photos}, result.points, priors

        lenses, points, priors = self.run(name, contents(capture), lean, (Camera, Distortion, DepthPrior))
        by_name = {photo.name: photo for photo in capture.photos}
        photos = (
            replace(by_name[name], camera=lens[0]) if capture.posed else with_camera(by_name[name], *lens)
            for name, lens in lenses.items()
        )
        return Capture(tuple(photos), True, points), priors
