"""Bending an aligned prior towards verified stereo, and finding where the two conflict."""

from typing import NamedTuple

import cv2
import numpy as np

from fewsplat.depth.mono.spread import Changes, spread
from fewsplat.geometry.arrays import Array

AGREEMENT = 0.1
"""The relative difference in depth up to which a prior and stereo agree."""
_BROAD, _LOCAL = 90.0, 12.0  # the reach of the two corrections, in pixels
_LARGE = 0.0025  # the share of a picture from which a patch of conflict is the prior's fault
_UNRELIABLE = 0.03  # a prior with this share of the verified pixels in such patches overrules nothing
_BLUR = np.ones((5, 5), np.uint8)  # networks misplace an edge by a pixel or two


class Correction(NamedTuple):
    """(H, W) each."""

    shape: Array  # the corrected log depth
    held: Array  # verified pixels that the prior agrees with
    conflict: Array  # those in small patches that it contradicts
    discredited: Array  # large patches that it contradicts, with their holes


def correct(shape: Array, measured: Array, relief: Changes, colour: Changes) -> Correction:
    """`shape` is the prior's log depth, and `measured` that of verified stereo; NaN where unknown."""
    residual = measured - shape
    broad = shape + spread(residual, _biweight(residual, 3 * AGREEMENT), _BROAD, relief, doubt=0.01)
    left = measured - broad
    corrected = broad + spread(left, _biweight(left, AGREEMENT), _LOCAL, relief, colour, doubt=1e-3)

    # The local correction follows stereo anywhere, so agreement is judged without it.
    level = np.nan_to_num(broad)
    outside = (measured < cv2.erode(level, _BLUR) - AGREEMENT) | (measured > cv2.dilate(level, _BLUR) + AGREEMENT)
    conflict = outside & (np.abs(residual) > AGREEMENT)
    large = pieces_with(grown(conflict, 2), conflict, _LARGE * conflict.size)
    discredited = ~grown(~grown(large, 10), 10)
    conflict &= (conflict & large).sum() < _UNRELIABLE * np.isfinite(measured).sum()
    return Correction(corrected, np.abs(left) < AGREEMENT / 3, conflict & ~discredited, discredited)


def pieces_with(region: Array, marks: Array, least: float) -> Array:
    """The connected pieces of `region` that hold at least `least` of the pixels `marks`."""
    count, labels = cv2.connectedComponents(region.astype(np.uint8), connectivity=4)
    return region & np.take(np.bincount(labels[marks], minlength=count) >= least, labels.astype(np.intp))


def grown(region: Array, pixels: int) -> Array:
    return cv2.dilate(region.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


def _biweight(residual: Array, limit: float) -> Array:
    """Tukey's weights; 0 for NaN."""
    return np.fmax(1 - (residual / limit) ** 2, 0) ** 2
