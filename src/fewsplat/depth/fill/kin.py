"""A segment's kin: matched segments of like colour, near it but perhaps not touching.

They tell an unmatched segment which surface it belongs to where texture or gaps part it from that surface.
"""

import numpy as np

from fewsplat.depth.fill.segments import CELL, Segments, contrasts
from fewsplat.depth.stereo.level import SUPPORT
from fewsplat.geometry.arrays import Array

KIN = 6
_SPIRAL = np.arange(1, 65)
_RADII = 1 + _SPIRAL**2 / 300  # in cells
_STEPS = np.rint(_RADII * np.exp(2.39996j * _SPIRAL))  # the golden angle spreads them evenly


def find_kin(planes: Array, segments: Segments) -> Array:
    """(N, KIN, 4) float32: u, v, inverse depth and weight, from a view's matched `planes` (4, H, W)."""
    count, columns = len(segments.means), segments.columns
    q, support, labels = (array.take(segments.pixels) for array in (planes[0], planes[SUPPORT], segments.labels))
    total = np.bincount(labels, support, count)
    mean_q = np.bincount(labels, support * q, count) / np.maximum(total, 1e-6)

    row, column = np.divmod(np.arange(count)[:, None], columns)
    row = np.clip(row + _STEPS.imag.astype(int), 0, count // columns - 1)
    others = row * columns + np.clip(column + _STEPS.real.astype(int), 0, columns - 1)
    weight = np.exp(-contrasts(segments.means, others) / 20 - _RADII / 8) * total[others] / CELL**2
    closest = np.argsort(-weight, axis=1, kind="stable")[:, :KIN]
    others, weight = np.take_along_axis(others, closest, 1), np.take_along_axis(weight, closest, 1)
    weight /= weight.sum(1, keepdims=True) + 0.1  # distant kin have little say
    return np.ascontiguousarray(np.dstack([segments.means[others, :2], mean_q[others], weight]), np.float32)
