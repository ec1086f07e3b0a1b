"""Judging each measurement by those around it."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.memory import pointer

_NEIGHBOURS = 8
_MANY, _OUTSIDE = 0.015, 1.3  # a share of the measurements, and a factor on their range
_FAR = 0.7  # the quantile of depth beyond which a scene counts as receding
_TOLERANCE, _TYPICAL = 0.08, 5.0  # an outlier is off by this share of its depth, plus so many median misses


def credibility(depth: Array) -> tuple[Array, Array]:
    """For each measurement, row by row: how credible it is, and the mean depth of its neighbours.

    The first is near 1 if a neighbour or the neighbours' plane agrees with it, else near 0.
    """
    rows, columns = np.divmod(np.flatnonzero(depth > 0), depth.shape[1])
    if len(rows) <= _NEIGHBOURS:
        return np.ones(len(rows), np.float32), depth[rows, columns]
    misses, around = np.empty((2, len(rows)), np.float32)
    _miss(depth, rows, columns, misses, around)
    excess = np.minimum(misses / (_TOLERANCE + _TYPICAL * np.median(misses)), 6) ** 2
    return 1 / (1 + excess * excess), around


def screened(depth: Array) -> tuple[Array, Array]:
    """`depth` without a faulty sensor's strays, and a map of how far each measurement is believed.

    A stray is unlike its neighbours, and well outside the range of the rest. One may be a far wall, and so may
    any where the scene already recedes, as at the end of a street. Several others show a faulty sensor.
    """
    known, (belief, around) = depth > 0, credibility(depth)
    values, doubted = depth[known], belief < 0.5
    low, far, high = np.quantile(values[~doubted], [0.02, _FAR, 0.98])
    stray = doubted & ((values < low / _OUTSIDE) | (values > high * _OUTSIDE))
    receding = (values > around) & (around > far)
    if np.count_nonzero(stray & ~receding) >= max(_MANY * len(values), 2):
        depth = depth.copy()
        depth[known] = values * ~stray
        belief = credibility(depth)[0]
    else:
        belief[receding] = 1
    beliefs = np.zeros_like(depth)
    beliefs[depth > 0] = belief
    return depth, beliefs


@kernel
def _miss(depth: Array, rows: Array, columns: Array, misses: Array, around: Array) -> None:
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
        misses[i], around[i] = min(least, abs(off)), own / (1 + sr / n)
