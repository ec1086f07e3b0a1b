"""Judging each measurement by those around it."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.memory import pointer

_NEIGHBOURS = 8
_MANY, _OUTSIDE = 0.015, 1.3  # a share of the measurements, and a factor on their range
_TOLERANCE, _TYPICAL = 0.08, 5.0  # an outlier is off by this share of its depth, plus so many median misses


def credibility(depth: Array, rows: Array, columns: Array) -> Array:
    """For each measurement: near 1 if a neighbour or the neighbours' plane agrees with it, else near 0."""
    if len(rows) <= _NEIGHBOURS:
        return np.ones(len(rows), np.float32)
    misses = np.empty(len(rows), np.float32)
    _miss(depth, rows, columns, misses)
    excess = np.minimum(misses / (_TOLERANCE + _TYPICAL * np.median(misses)), 6) ** 2
    return 1 / (1 + excess * excess)


def without_strays(depth: Array, suspect: tuple[Array, Array]) -> Array:
    """`depth` itself; or, if many suspects lie well outside the range of the rest, a copy without those.

    One such point may be a far wall. Several, each unlike its neighbours, are a faulty sensor.
    """
    doubted, count = depth[suspect], np.count_nonzero(depth)
    if len(doubted) < _MANY * count:
        return depth
    rest = depth.copy()
    rest[suspect] = 0
    low, high = np.quantile(rest[rest > 0], [0.02, 0.98])
    stray = (doubted < low / _OUTSIDE) | (doubted > high * _OUTSIDE)
    rest[suspect] = doubted * ~stray
    return rest if stray.sum() >= max(_MANY * count, 2) else depth


@kernel
def _miss(depth: Array, rows: Array, columns: Array, misses: Array) -> None:
    """Searches square rings outwards, so the work is about `_NEIGHBOURS` visits a pixel at any density."""
    height, width = depth.shape
    for i in range(len(rows)):
        row, column, found, ring, least = rows[i], columns[i], 0, 0, np.inf
        own = depth[row, column]
        n = sx = sy = sxx = sxy = syy = sr = sxr = syr = 0.0
        while found < _NEIGHBOURS:
            ring += 1
            for v in range(max(row - ring, 0), min(row + ring + 1, height)):
                line, whole = pointer(depth, v * width), abs(v - row) == ring
                u = max(column - ring, 0) if whole else column - ring
                while u < min(column + ring + 1, width):
                    if u >= 0 and line[u] > 0:
                        x, y, r = u - column, v - row, own / line[u] - 1
                        w = 1 / (x * x + y * y)
                        found, least = found + 1, min(least, abs(r) / min(1, r + 1))
                        n, sx, sy, sr = n + w, sx + w * x, sy + w * y, sr + w * r
                        sxx, sxy, syy = sxx + w * x * x, sxy + w * x * y, syy + w * y * y
                        sxr, syr = sxr + w * x * r, syr + w * y * r
                    u += 1 if whole else 2 * ring
        xx, xy, yy = sxx - sx * sx / n + 0.01, sxy - sx * sy / n, syy - sy * sy / n + 0.01
        xr, yr = sxr - sx * sr / n, syr - sy * sr / n
        off = (sr - (sx * (xr * yy - yr * xy) + sy * (yr * xx - xr * xy)) / (xx * yy - xy * xy)) / n
        misses[i] = min(least, abs(off))
