"""Comparing sixteen neighbouring pixels of a row with another view, on the CPU."""

from typing import Any

import numpy as np

from fewsplat.depth.stereo.formulas import bilinear, correlation_cost, jacobian, transfer
from fewsplat.depth.stereo.level import MARGIN, USABLE, byte, likeness
from fewsplat.depth.stereo.plan import BACKWARD, GAIN, LAST_X, LAST_Y, SOURCE, STRICTNESS
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import LANES, Lanes, floats, ints, maximum, minimum
from fewsplat.kernels.memory import gather, load, pointer, store

FALLOFF = 0.03
"""The `likeness` that weighs a window's taps, so that a window keeps to its centre's surface."""

# A checkerboard over 5x5 pixels and the centre's four neighbours: as good as all 25.
_TAPS = np.array([(u, v) for v in range(-2, 3) for u in range(-2, 3) if abs(u) + abs(v) != 3], np.float32)
_NOISE = 0.3  # grey variance that counts as flat
WINDOW_FLOATS = 2 * LANES * len(_TAPS)


@inline
def weigh_window(colours: Array, quads: Array, at: int, window: Any) -> tuple[Lanes, Lanes]:
    """Fill `window` with each tap's weight and weighted contrast; return the grey mean and variance."""
    stride, centre, middle = colours.shape[2], load(colours, at), byte(load(quads, at), 0)
    weights, mean, square = floats(1e-12), floats(0), floats(0)
    for tap in range(len(_TAPS)):
        there = at + int(_TAPS[tap, 1]) * stride + int(_TAPS[tap, 0])
        colour, grey = load(colours, there), byte(load(quads, there), 0) - middle
        weight = (colour >= USABLE) * maximum(likeness(colour, centre, FALLOFF), 1 / 256)
        store(window, 2 * LANES * tap, weight)
        store(window, 2 * LANES * tap + LANES, grey)
        weights, mean, square = weights + weight, mean + weight * grey, square + weight * grey * grey
    share = 1.0 / weights
    mean = mean * share
    for i in range(0, WINDOW_FLOATS, 2 * LANES):
        weight = load(window, i) * share
        store(window, i, weight)
        store(window, i + LANES, weight * (load(window, i + LANES) - mean))
    return mean + middle, maximum(square * share - mean * mean, 0.0)


@inline
def window_cost(quads: Array, link: Any, point: Any, gu: Lanes, gv: Lanes, window: Any, grey: Any) -> Lanes:
    """1 - NCC against the source at the transferred `point`; 2 where the plane shows it its back or edge."""
    x, y, ratio = point
    xu, xv, yu, yv = jacobian(link, x, y, ratio, gu, gv)
    source, stride = picture(quads, link), quads.shape[2]
    mean, square, covariance = floats(0), floats(0), floats(0)
    for tap in range(len(_TAPS)):
        du, dv = _TAPS[tap, 0], _TAPS[tap, 1]
        column, row = _clamped(link, x + xu * du + xv * dv, y + yu * du + yv * dv)
        left, top = column.floor(), row.floor()
        quad = gather(source, ints(top) * stride + ints(left))
        value = bilinear(byte(quad, 0), byte(quad, 1), byte(quad, 2), byte(quad, 3), column - left, row - top)
        value -= grey[0]  # keeps the variance of a bright, flat window from drowning in rounding
        weighted = load(window, 2 * LANES * tap) * value
        mean, square = mean + weighted, square + weighted * value
        covariance += load(window, 2 * LANES * tap + LANES) * value
    cost = correlation_cost(covariance, grey[1], maximum(square - mean * mean, 0.0), _NOISE)
    area = xu * yv - xv * yu
    return minimum(cost + 2.0 * ~((area > 0.05) & (area < 20.0)), 2.0)


@inline
def picture(array: Array, link: Any) -> Any:
    """A pointer to the first pixel of the link's source, in an array (V, ..., H, W)."""
    return pointer(array, int(link[SOURCE]) * (array.strides[0] // 4) + MARGIN * (array.shape[-1] + 1))


@inline
def _clamped(link: Any, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """The closest position within the source; a corner for NaN."""
    return minimum(maximum(x, 0.0), link[LAST_X]), minimum(maximum(y, 0.0), link[LAST_Y])


@inline
def landing(colours: Array, link: Any, x: Lanes, y: Lanes, ratio: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The offset and colour of the source's pixel closest to a transferred point, and whether it shows it."""
    column, row = _clamped(link, x, y)
    offset = ints(row + 0.5) * colours.shape[2] + ints(column + 0.5)
    colour = gather(picture(colours, link), offset)
    return offset, colour, ((column - x).abs() + (row - y).abs() < 0.5) & (ratio > 0) & (colour >= USABLE)


@inline
def colour_change(link: Any, own: Lanes, other: Lanes) -> Lanes:
    """From 0 for the source's very colour, allowing for its exposure, to 1 for a mismatch."""
    change = floats(0)
    for channel in range(3):
        change += (byte(own, channel) * link[GAIN + channel] - byte(other, channel)).abs()
    return minimum(change * link[STRICTNESS], 1.0)


@inline
def round_trip(link: Any, u: Lanes, v: Lanes, x: Lanes, y: Lanes, their_q: Lanes) -> Lanes:
    """By how many pixels a point misses (u, v) on its way back from (x, y) at the source's inverse depth."""
    back_u, back_v, _ = transfer(pointer(link, BACKWARD), x, y, their_q)
    return ((back_u - u) * (back_u - u) + (back_v - v) * (back_v - v)).sqrt()
