"""The sixteen planes that a segment weighs on each visit.

Planes here are given at pixel (0, 0), so that they pass between segments unchanged. A segment's state is
ROWS rows of lanes: its candidates' q, gu and gv, their BELIEF, and the MESSAGES from its nine sides.
Beliefs are costs, with the best at 1; they are 0 until the segment has a plane.
"""

from typing import Any

import numpy as np

from fewsplat.depth.fill.segments import CELL, Segments
from fewsplat.depth.stereo.chance import uniform
from fewsplat.depth.stereo.level import MARGIN, SUPPORT
from fewsplat.depth.stereo.plan import Search
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import LANES, floats, ints, lane_index, maximum, minimum, total, where
from fewsplat.kernels.memory import gather, load, pointer, stack, store

BELIEF, MESSAGES, ROWS = 3, 4, 13

# The first lane of each kind of candidate. Before them come the segment's own best distinct ones.
_BESIDE = 4  # the best of the four neighbours
_AFAR = 8  # the best of random segments, ever farther away
_PIXEL = 11  # what stereo found at random pixels of the segment
_LEVELLED = 13  # the best, moved a little and turned towards the camera
_REFITTED = 14  # a random candidate, and the best, fitted to the matched pixels round about


@inline
def draw(planes: Array, search: Search, segments: Segments, state: Array, i: int, key: int) -> None:
    """Replace the candidates of segment `i`. `planes` (4, H, W) is what stereo found."""
    fresh, chance = stack(np.float32, 48), stack(np.float32, 32)
    store(chance, 0, uniform(lane_index(), key))
    store(chance, LANES, uniform(lane_index(), key + 1))
    mine, columns = pointer(state, i * ROWS * LANES), segments.columns
    u, v = segments.means[i, 0], segments.means[i, 1]
    for lane in range(LANES):
        a, b, j = chance[lane], chance[LANES + lane], -1
        if lane < _BESIDE:
            j = i if state[i, BELIEF, cheapest(pointer(mine, BELIEF * LANES))] < np.inf else -1
        elif lane < _AFAR:
            j = segments.neighbours[i, 2 * (lane - _BESIDE) + 1]
        elif lane < _PIXEL:
            span = 3 << 2 * (lane - _AFAR)
            row = min(max(i // columns + int(b * span), 0), len(state) // columns - 1)
            j = row * columns + min(max(i % columns + int(a * span), 0), columns - 1)

        if j >= 0 and state[j, BELIEF, 0] > 0:
            k = cheapest(pointer(state, (j * ROWS + BELIEF) * LANES))
            q, gu, gv = state[j, 0, k], state[j, 1, k], state[j, 2, k]
            if lane < _BESIDE:
                du, dv = load(mine, LANES) - gu, load(mine, 2 * LANES) - gv
                gap = (load(mine, 0) - q + du * u + dv * v).abs() + (du.abs() + dv.abs()) * CELL
                store(mine, BELIEF * LANES, where(gap * search.parallax < 0.5, np.inf, load(mine, BELIEF * LANES)))
        elif lane >= _REFITTED:
            k = int(abs(a) * _PIXEL) if lane == _REFITTED else 0
            plane = fresh[k], fresh[LANES + k], fresh[2 * LANES + k]
            q, gu, gv = _refitted(planes, search, u, v, plane, CELL * (1 + 15 * b * b * abs(b)), key + lane)
        elif lane == _LEVELLED:
            gu, gv = fresh[LANES] * abs(a) * (b > 0), fresh[2 * LANES] * abs(a) * (b > 0)
            q = fresh[0] + (fresh[LANES] - gu) * u + (fresh[2 * LANES] - gv) * v + b / search.parallax
        else:
            at = segments.pixels[segments.starts[i] + int(abs(a) * (segments.means[i, 5] - 0.5))]
            row, column = divmod(at, planes.shape[2])
            gu, gv = planes[1, row, column], planes[2, row, column]
            q = planes[0, row, column] - gu * (column - MARGIN) - gv * (row - MARGIN)
        fresh[lane], fresh[LANES + lane], fresh[2 * LANES + lane] = q, gu, gv
    for row in range(3):
        store(mine, row * LANES, load(fresh, row * LANES))


@inline
def cheapest(costs: Any) -> int:
    """The index of the least of sixteen numbers."""
    best = 0
    for lane in range(1, LANES):
        if costs[lane] < costs[best]:
            best = lane
    return best


@inline
def _refitted(planes: Array, search: Search, u: float, v: float, plane: Any, radius: float, key: int) -> Any:
    """Least squares over a sample of the matched pixels near `plane` and within `radius` of (u, v)."""
    q, gu, gv = plane
    w = wx = wy = wr = wxx = wxy = wyy = wxr = wyr = floats(0)
    for batch in range(6):
        counter = lane_index() + 2 * LANES * batch
        column = minimum(maximum(uniform(counter, key) * radius + u, 0.0), search.width - 1).floor()
        row = minimum(maximum(uniform(counter + LANES, key) * radius + v, 0.0), search.height - 1).floor()
        at = (ints(row) + MARGIN) * planes.shape[2] + ints(column) + MARGIN
        x, y, r = (column - u) / radius, (row - v) / radius, gather(planes, at) - (column * gu + row * gv + q)
        weight = gather(planes, at + SUPPORT * planes[0].size) * maximum(1.0 - r * r * (search.parallax / 2) ** 2, 0.0)
        w, wx, wy, wr = w + weight, wx + weight * x, wy + weight * y, wr + weight * r
        wxx, wxy, wyy = wxx + weight * x * x, wxy + weight * x * y, wyy + weight * y * y
        wxr, wyr = wxr + weight * x * r, wyr + weight * y * r
    n, ridge = total(w) + 1e-3, 0.02
    mx, my, mr = total(wx) / n, total(wy) / n, total(wr) / n
    xx, xy, yy = total(wxx) - n * mx * mx + ridge, total(wxy) - n * mx * my, total(wyy) - n * my * my + ridge
    xr, yr = total(wxr) - n * mx * mr, total(wyr) - n * my * mr
    a, b = (xr * yy - yr * xy) / (xx * yy - xy * xy), (yr * xx - xr * xy) / (xx * yy - xy * xy)
    return q + mr - a * (mx + u / radius) - b * (my + v / radius), gu + a / radius, gv + b / radius
