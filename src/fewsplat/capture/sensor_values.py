"""Depth files and arrays, as metres."""

from pathlib import Path

import numpy as np

from fewsplat.capture.decode import MAX_PIXELS, load_with_orientation, opened
from fewsplat.capture.given import MALFORMED
from fewsplat.capture.orientation import turn_pixels
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

_PLAUSIBLE_M = 0.05, 150.0  # for the median depth, when the unit is only assumed
_NEAREST_M, _FARTHEST_M = 1e-6, 1e6  # beyond these lie the values that drivers write for "no return"


def read_values(path: Path) -> tuple[Array, bool]:
    """The numbers in a .npy or a picture, and whether the file itself said which way is up."""
    if path.suffix.lower() == ".npy":
        try:
            return np.lib.format.open_memmap(path, "r"), False
        except MALFORMED as error:
            raise InputError(f"{path} cannot be read as an array ({error}); save it with numpy.save") from error
    with opened(path) as image:
        stated, turn = load_with_orientation(image)
        return turn_pixels(np.asarray(image), turn), stated != 1


def in_metres(values: Array, unit: float | None, where: object) -> Array:
    """(h, w) float32 with 0 for unknown. `unit` is metres a count, if the user has stated it."""
    if values.ndim > 2:
        values = np.squeeze(values)
    if values.dtype.kind not in "fiu" or not 0 < values.size <= MAX_PIXELS:
        raise InputError(f"{where} holds {values.size} {values.dtype} values; give 16-bit or float depth")
    if values.ndim != 2 or values.itemsize == 1:
        raise InputError(
            f"{where} is {'x'.join(map(str, values.shape))} {values.dtype} from {values.min():g} to "
            f"{values.max():g}, a picture rather than depth; give a 16-bit PNG in mm or a .npy in metres"
        )
    whole = values.dtype.kind != "f"
    with np.errstate(over="ignore", invalid="ignore"):
        depth = np.array(values, np.float32, order="C") * np.float32(unit or (0.001 if whole else 1))
    # A saturated count means "out of range".
    known = (depth > _NEAREST_M) & (depth < _FARTHEST_M) & (values != np.iinfo(values.dtype).max if whole else True)
    depth[~known] = 0
    if unit is None and known.any() and not _PLAUSIBLE_M[0] <= np.median(depth[known]) <= _PLAUSIBLE_M[1]:
        raise InputError(
            f"{where} runs from {depth[known].min():g} to {depth.max():g} m if it is in "
            f"{'millimetres' if whole else 'metres'}, as assumed; state its unit with --depth-scale "
            "(1000 for millimetres, 1 for metres)"
        )
    return depth
