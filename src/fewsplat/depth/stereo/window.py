"""Comparing sixteen neighbouring pixels of a row with another view, on the CPU."""

from typing import Any

import numpy as np

from fewsplat.depth.stereo.compare import (
    FALLOFF,
    closest_pixel,
    grey_in,
    is_tap,
    miss,
    tap_place,
    tap_weight,
    variance,
    window_mismatch,
)
from fewsplat.depth.stereo.formulas import jacobian
from fewsplat.depth.stereo.level import MARGIN, USABLE, byte, likeness
from fewsplat.depth.stereo.plan import BACKWARD, SOURCE
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import LANES, Lanes, floats
from fewsplat.kernels.memory import gather, load, pointer, store

_TAPS = np.array([(u, v) for v in range(-2, 3) for u in range(-2, 3) if is_tap(u, v)], np.float32)
WINDOW_FLOATS = 2 * LANES * len(_TAPS)


@inline
def weigh_window(colours: Array, quads: Array, at: int, window: Any) -> tuple[Lanes, Lanes]:
    """Fill `window` with each tap's weight and weighted contrast; return the grey mean and variance."""
    stride, centre, middle = colours.shape[2], load(colours, at), byte(load(quads, at), 0)
    weights, mean, square = floats(1e-12), floats(0), floats(0)
    for tap in range(len(_TAPS)):
        there = at + int(_TAPS[tap, 1]) * stride + int(_TAPS[tap, 0])
        colour, grey = load(colours, there), byte(load(quads, there), 0) - middle
        weight = tap_weight(colour, likeness(colour, centre, FALLOFF))
        store(window, 2 * LANES * tap, weight)
        store(window, 2 * LANES * tap + LANES, grey)
        weights, mean, square = weights + weight, mean + weight * grey, square + weight * grey * grey
    share = 1.0 / weights
    mean = mean * share
    for i in range(0, WINDOW_FLOATS, 2 * LANES):
        weight = load(window, i) * share
        store(window, i, weight)
        store(window, i + LANES, weight * (load(window, i + LANES) - mean))
    return mean + middle, variance(mean, square * share)


@inline
def window_cost(quads: Array, link: Any, point: Any, gu: Lanes, gv: Lanes, window: Any, grey: Any) -> Lanes:
    """The `window_mismatch` against the source at the transferred `point`."""
    slopes, source = jacobian(link, point[0], point[1], point[2], gu, gv), picture(quads, link)
    mean, square, covariance = floats(0), floats(0), floats(0)
    for tap in range(len(_TAPS)):
        offset, right, down = tap_place(link, quads.shape[2], point, slopes, _TAPS[tap, 0], _TAPS[tap, 1])
        # Taking off the mean keeps the variance of a bright, flat window from drowning in rounding.
        value = grey_in(gather(source, offset), right, down) - grey[0]
        weighted = load(window, 2 * LANES * tap) * value
        mean, square = mean + weighted, square + weighted * value
        covariance += load(window, 2 * LANES * tap + LANES) * value
    return window_mismatch(covariance, grey[1], variance(mean, square), slopes)


@inline
def picture(array: Array, link: Any) -> Any:
    """A pointer to the first pixel of the link's source, in an array (V, ..., H, W)."""
    return pointer(array, int(link[SOURCE]) * (array.strides[0] // 4) + MARGIN * (array.shape[-1] + 1))


@inline
def landing(colours: Array, link: Any, x: Lanes, y: Lanes, ratio: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The offset and colour of the source's pixel closest to a transferred point, and whether it shows it."""
    offset, in_view = closest_pixel(link, colours.shape[2], x, y, ratio)
    colour = gather(picture(colours, link), offset)
    return offset, colour, in_view & (colour >= USABLE)


@inline
def round_trip(link: Any, u: Lanes, v: Lanes, x: Lanes, y: Lanes, their_q: Lanes) -> Lanes:
    """The `miss` on the way back from the link's source."""
    return miss(pointer(link, BACKWARD), u, v, x, y, their_q)
