"""Mask files: finding them, and fitting them to their photos."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from fewsplat.capture.decode import area_average, decoding, load_with_orientation, opened, same_shape
from fewsplat.capture.folder import Finder, child, listed, photo_folder
from fewsplat.capture.orientation import turn_pixels, turn_size
from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)


def find_masks(names: list[str], root: Path, asked_for: Path | None) -> dict[str, Path]:
    """The mask file of each photo or camera that has one, in the folder `asked_for` or else in the input's own."""
    usual = (child(place, name) for place in (root, photo_folder(root)) for name in ("masks", "mask"))
    folder = Path(asked_for) if asked_for else next(filter(Path.is_dir, usual), None)
    if folder is None:
        return {}
    if not folder.is_dir():
        raise InputError(f"--masks {folder} is not a folder; give one that holds a.png or a.jpg.png for a.jpg")
    finder = Finder(folder)
    found = {name: path for name in names if (path := finder.find(f"{name}.png", name))}
    if not found:
        cause = f"{folder} has no mask for any photo; name the mask of {names[0]} {names[0]}.png"
        if asked_for:
            raise InputError(cause)
        log.warning(cause)
    elif not asked_for:
        log.warning("Using the masks in %s: what is black in them is ignored", folder)
    if found and len(found) < len(names):
        log.warning("No mask in %s for %s: used whole", folder, listed(n for n in names if n not in found))
    return found


def with_mask(photo: Photo, path: Path | None) -> Photo:
    """Add a mask file to a photo that is not yet undistorted. A pixel that it touches at all is ignored."""
    if path is None or photo.source is None:
        return photo
    with opened(path) as image, decoding(image):
        stated, turn = load_with_orientation(image)
        if stated == 1 and same_shape(turn_size(image.size, photo.source.orientation), photo.source.size):
            turn = photo.source.orientation
            if turn != 1 and same_shape(image.size, photo.source.size):
                log.warning("%s is taken to fit the stored pixels of %s, before its EXIF turn", path, photo.name)
        if not same_shape(turn_size(image.size, turn), photo.source.size):
            raise InputError(
                f"{path} is {image.width}x{image.height} but {photo.name} is "
                f"{photo.source.size[0]}x{photo.source.size[1]}; give a mask of the photo's shape"
            )
        size = turn_size((photo.camera.width, photo.camera.height), turn)
        hidden = area_average(Image.fromarray(_black(image)), size, lambda strip: np.asarray(strip, np.float32))
    mask = turn_pixels(hidden < 0.01, turn)
    mask = mask if photo.mask is None else mask & photo.mask
    return replace(photo, mask=None if mask.all() else mask, source=replace(photo.source, mask_path=path))


def _black(image: Image.Image) -> Array:
    """Where a mask is transparent, or nearer black than its brightest value, which may be as low as 1."""
    if image.mode in ("1", "L", "F") or image.mode.startswith("I"):
        values = np.asarray(image)
    else:
        red, green, blue, alpha = map(np.asarray, image.convert("RGBA").split())
        values = np.maximum(np.maximum(red, green), blue)
        if alpha.min() < 128:
            return (alpha < 128) | (values == 0)
    labels = values.dtype.kind in "iu" and values.max() < 128  # each object has a number
    return values <= (0 if labels else values.max() / 2)
