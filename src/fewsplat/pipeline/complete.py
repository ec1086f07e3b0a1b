"""`fewsplat complete` and `fewsplat train-completion`."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fewsplat.capture.decode import MAX_PIXELS, guessed_camera, read_photo
from fewsplat.capture.folder import find_photos, listed, require_distinct_stems
from fewsplat.capture.photo import Photo, stem
from fewsplat.capture.sensor import find_depth_files, placed, read_sensor
from fewsplat.capture.sensor_kitti import named_like_kitti
from fewsplat.depth.completion.complete import complete, open_method
from fewsplat.depth.completion.settings import CompleteSettings, LearnSettings
from fewsplat.depth.completion.shape import aligned_prior
from fewsplat.depth.completion.weights import read_weights
from fewsplat.depth.mono.sources import open_source
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.output import Output
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing
from fewsplat.runtime.home import expanding
from fewsplat.runtime.progress import track

log = logging.getLogger(__name__)

_MOST_MM = 65534


@expanding
def complete_depth(
    image: str | Path | Array, sparse: str | Path | Array, output: str | Path | None = None, **options: Any
) -> Any:
    """Depth in metres for every pixel of a photo, as (H, W) float32, from a sensor's measurements.

    `image` is a file or (H, W, 3) uint8 RGB, and `sparse` a file or an array. Two folders give a dict by
    stem: of arrays, or with `output` of the files written.
    The options are the command line's: see `CompleteSettings`.
    """
    completer = _Completer(CompleteSettings(**options))
    photo, given = (each if isinstance(each, np.ndarray) else Path(each) for each in (image, sparse))
    target = None if output is None else Path(output)
    if isinstance(photo, Path) and photo.is_dir() and isinstance(given, Path):
        return _complete_folder(completer, photo, given, target)
    if isinstance(photo, Path) and isinstance(given, Path) and given.is_dir():
        given = find_depth_files([photo.name], given)[photo.name]
    if target:
        if target.suffix.lower() not in (".npy", ".png"):
            raise InputError(f"-o {target} is of no known kind; end it in .npy for metres or .png for millimetres")
        _require_writable(target, *(each for each in (photo, given) if isinstance(each, Path)))
    depth = completer(*completer.read(photo, given))
    if not depth.any():
        raise _unmeasured(given if isinstance(given, Path) else "The depth array")
    if target:
        with replacing(target) as draft:
            _write(draft, depth, target)
        log.info("Wrote %s: %.3g to %.3g m", target, depth[depth > 0].min(), depth.max())
    return depth


@expanding
def train_completion(data: str | Path, output: str | Path, **options: Any) -> list[float]:
    """Train on folders of images/ and depth/, or on "procedural" or "procedural-hard" scenes; returns the losses.

    The options are the command line's: see `LearnSettings`.
    """
    settings, target = LearnSettings(**options), Path(output)
    _require_writable(target)
    if target.exists():
        try:
            read_weights(target)
        except InputError:
            raise InputError(f"-o {target} exists and is not a completion network; give another path") from None
    from fewsplat.depth.completion.learn import examples, folders, hard, loop

    courses = {"procedural": examples.procedural, "procedural-hard": hard.hard}
    if str(data) in courses and not Path(data).exists():
        scenes, source = courses[str(data)](settings.seed), str(data)
    else:
        scenes, source = folders.from_folders(Path(data), settings)
    losses = loop.learn(scenes, source, target, settings)
    log.info("Wrote %s", target)
    return losses


class _Completer:
    def __init__(self, settings: CompleteSettings) -> None:
        self.settings, self._method = settings, open_method(settings.weights, settings.device)
        self._mono = open_source(str(settings.mono or "none"))

    def read(self, image: Path | Array, given: Path | Array, name: str | None = None) -> tuple[Photo, Array]:
        if isinstance(image, Path):
            photo = read_photo(image, name or image.name, MAX_PIXELS)
        elif image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
            raise InputError(f"The image is {image.shape} {image.dtype}; give (H, W, 3) uint8 RGB")
        else:
            photo = Photo("image", np.ascontiguousarray(image), guessed_camera((image.shape[1], image.shape[0])))
        return photo, placed(read_sensor(given, photo, self.settings), photo)

    def __call__(self, photo: Photo, sparse: Array) -> Array:
        if not sparse.any():
            return sparse
        prior = aligned_prior(self._mono, photo, sparse, self._method)
        depth = complete(photo.pixels, sparse, self._method, prior)[0]
        return depth if photo.mask is None else depth * photo.mask


def _complete_folder(completer: _Completer, images: Path, depths: Path, target: Path | None) -> dict[str, Any]:
    if not (photos := find_photos(images)):
        raise InputError(f"{images} holds no photos; give a photo, or a folder of them")
    given = find_depth_files(list(photos), depths)
    require_distinct_stems(given, images)

    def results() -> Iterator[tuple[str, Array]]:
        """A sensor may drop a frame, and that should not cost the others."""
        blank = []
        for name, path in track(given.items(), "Completing", len(given)):
            depth = completer(*completer.read(photos[name], path, name))
            blank += [] if depth.any() else [path.name]
            yield name, depth
        if len(blank) == len(given):
            raise _unmeasured(depths)
        if blank:
            log.warning("No measured pixel in %s: all their depth is 0, unknown", listed(blank))

    if target is None:
        return {stem(name): depth for name, depth in results()}
    unit = completer.settings.metres_a_count()

    def suffix(path: Path) -> str:
        """Only millimetres are sure to fit a PNG again."""
        in_mm = unit == 0.001 if unit else not named_like_kitti(path)
        return ".png" if in_mm and path.suffix.lower() == ".png" else ".npy"

    names = {name: stem(name) + suffix(path) for name, path in given.items()}
    if target.exists() and any(target.samefile(path.parent) for path in (*given.values(), *photos.values())):
        raise InputError(f"-o {target} holds the input, which is never written to; give another folder")
    with Output(target, names.values(), images).writing() as folder:
        for name, depth in results():
            _write(folder / names[name], depth, target / names[name])
    log.info("Wrote %d depth maps to %s", len(names), target)
    return {stem(name): target / file for name, file in names.items()}


def _unmeasured(where: object) -> InputError:
    return InputError(f"{where} has no measured pixel; give depth with at least one positive value")


def _require_writable(target: Path, *inputs: Path) -> None:
    if target.is_dir():
        raise InputError(f"-o {target} is a folder; give a file's name")
    if target.exists() and any(each.exists() and target.samefile(each) for each in inputs):
        raise InputError(f"-o {target} is an input, which is never written to; give another path")
    nearest = next(path for path in target.absolute().parents if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"-o {target} cannot be made: {nearest} is not a writable folder; give another path")


def _write(draft: Path, depth: Array, target: Path) -> None:
    if target.suffix.lower() == ".npy":
        with draft.open("wb") as file:
            np.save(file, depth)
        return
    millimetres = np.rint(depth * 1000)
    if far := np.count_nonzero(millimetres > _MOST_MM):
        log.warning("%d pixels of %s are beyond a PNG's 65.5 m, and written as unknown; a .npy holds them", far, target)
    draft.write_bytes(cv2.imencode(".png", (millimetres * (millimetres <= _MOST_MM)).astype(np.uint16))[1].data)
