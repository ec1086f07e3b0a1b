"""Precomputed maps: a folder with one .npy or PNG for each photo."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from fewsplat.capture.decode import load_with_orientation, opened, same_shape
from fewsplat.capture.folder import child, files, folded
from fewsplat.capture.given import MALFORMED
from fewsplat.capture.lens import undistort
from fewsplat.capture.orientation import turn_pixels
from fewsplat.capture.photo import Photo, Source
from fewsplat.depth.mono.maps import MonoMap, MonoSource
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

_SUFFIXES = (".npy", ".png")  # by preference: beside an array, a PNG is its preview


def load(folder: Path, photos: Sequence[Photo]) -> MonoSource:
    if not any(path.suffix.lower() in _SUFFIXES for path in folder.rglob("*")):
        raise InputError(f"--mono {folder} holds neither maps nor a model; put a.npy or a.png there for a.jpg")
    listing = cache(_listing)

    def find(photo: Photo) -> Path | None:
        name = PurePosixPath(photo.name)
        places = dict.fromkeys((child(folder, *name.parent.parts), folder))
        ways = product(places, _SUFFIXES, (str, folded), (name.stem, name.name))
        found = (listing(place, suffix, spelling).get(spelling(key)) for place, suffix, spelling, key in ways)
        return next(filter(None, found), None)

    if photos and not any(map(find, photos)):
        name, stem = photos[0].name, photos[0].stem
        raise InputError(f"--mono {folder} has no map for any photo; name that of {name} {stem}.npy or .png")
    missing: set[str] = set()

    def read(photo: Photo) -> MonoMap | None:
        path = find(photo)
        if path is None:
            if photo.name not in missing:
                missing.add(photo.name)
                log.warning("No map in %s for %s: name it %s.npy or .png", folder, photo.name, photo.stem)
            return None
        if photo.source and photo.source.path and path.samefile(photo.source.path):
            raise InputError(f"--mono {folder} holds the photos themselves; give the folder of depth maps")
        return MonoMap(_on_grid(_read(path), photo, path), "unknown")

    for photo in photos:
        read(photo)
    return read


def _listing(folder: Path, suffix: str, spelling: Callable[[str], str]) -> dict[str, Path]:
    return {spelling(path.stem): path for path in reversed(files(folder, (suffix,)))}


def _read(path: Path) -> Array:
    """(h, w) float32, NaN where not finite."""
    if path.suffix.lower() == ".npy":
        try:
            values = np.squeeze(np.load(path, allow_pickle=False))
        except MALFORMED as error:
            raise InputError(f"{path} cannot be read as an array ({error}); save it with numpy.save") from error
    else:
        with opened(path) as image:
            turn = load_with_orientation(image)[1]
            values = turn_pixels(np.asarray(image.convert("RGB") if image.mode in ("P", "LA", "RGBA") else image), turn)
    if values.ndim == 3 and (values == values[..., :1]).all():
        values = values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "fiu" or not values.size:
        raise InputError(f"{path} is not one number a pixel; give the network's raw output, not a coloured picture")
    values = values.astype(np.float32)
    return np.where(np.isfinite(values), values, np.float32("nan"))


def _on_grid(values: Array, photo: Photo, path: Path) -> Array:
    """Some tools apply a photo's EXIF turn and some do not. Shape tells which, or else the photo's edges."""
    source = photo.source or Source((photo.camera.width, photo.camera.height))
    turned = (turn_pixels(values, turn) for turn in dict.fromkeys((1, source.orientation)))
    readings = [_warped(each, photo, source) for each in turned if same_shape(each.shape[::-1], source.size)]
    if not readings:
        raise InputError(
            f"{path} is {values.shape[1]}x{values.shape[0]} but {photo.name} is "
            f"{source.size[0]}x{source.size[1]}; give a map of the photo's shape"
        )
    if len(readings) == 1:
        return readings[0]
    edges = _edges(photo.pixels.mean(axis=-1))
    return max(readings, key=lambda reading: float((_edges(reading) * edges).sum()))


def _warped(upright: Array, photo: Photo, source: Source) -> Array:
    camera = photo.camera
    positions = undistort(camera.pixel_centres().astype(np.float32), None, camera, source.distortion)[0]
    positions = (positions * upright.shape[::-1] / (camera.width, camera.height) - 0.5).astype(np.float32)
    upright = np.ascontiguousarray(upright[:, ::-1] if source.flipped else upright)

    def sample(values: Array, how: int) -> Array:
        return cv2.remap(values, positions[..., 0], positions[..., 1], how, borderMode=cv2.BORDER_REPLICATE)

    # Zero may stand for "unknown", so it is never blended with its neighbours.
    smooth = sample(np.where(upright == 0, np.float32("nan"), upright), cv2.INTER_LINEAR)
    return np.where(np.isnan(smooth), sample(upright, cv2.INTER_NEAREST), smooth)


def _edges(values: Array) -> Array:
    """How much more than usual a picture changes at each pixel."""
    change = np.hypot(*np.gradient(cv2.GaussianBlur(np.nan_to_num(values), (0, 0), 1)))
    return change - cv2.GaussianBlur(change, (0, 0), 6)
