"""Finished stages, kept in the output folder so that the same command need not run them again."""

import hashlib
import logging
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

import fewsplat
from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.photo import Capture, Distortion
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.tensors import read_tensors, write_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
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


def remembered(
    file: Path | None, capture: Capture, inputs: Iterable[object], journal: Journal, stage: Callable[[], Result]
) -> Result:
    """What `stage` makes of `capture`: read from `file` if that was made from the same `inputs` by the same code."""
    if file is None:
        return stage()
    key = digest([Path(fewsplat.__file__).parent, *contents(capture), *inputs])
    if file.exists() and (found := _read(file, key, capture)):
        return found
    earlier = len(journal.warnings)
    result, priors = stage()
    arrays = {f"{i}.{name}": array for i, prior in enumerate(priors) for name, array in vars(prior).items()}
    cameras = {photo.name: (photo.camera.as_json(), vars(photo.distortion)) for photo in result.photos}
    about = {"key": key, "cameras": cameras, "priors": len(priors), "warnings": journal.warnings[earlier:]}
    write_tensors(file, FORMAT_VERSION, arrays | ({} if result.points is None else {"points": result.points}), about)
    return result, priors


def _read(file: Path, key: str, capture: Capture) -> Result | None:
    try:
        arrays, about = read_tensors(file, FORMAT_VERSION)
    except InputError:
        return None
    if about["key"] != key:
        return None
    log.info("Reusing the %s of the last run", file.stem)
    for warning in about["warnings"]:
        log.warning("%s", warning)
    photos, by_name = [], {photo.name: photo for photo in capture.photos}
    for name, (lens, bend) in about["cameras"].items():
        photo, camera = by_name[name], Camera(**lens)
        distortion = Distortion(bend["model"], tuple(bend["coefficients"]))
        photos.append(replace(photo, camera=camera) if capture.posed else with_camera(photo, camera, distortion))
    priors = [DepthPrior(*(arrays[f"{i}.{f.name}"] for f in fields(DepthPrior))) for i in range(about["priors"])]
    return Capture(tuple(photos), True, arrays.get("points")), priors
