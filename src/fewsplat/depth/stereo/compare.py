"""Comparing a pixel and its window with another view. These formulas read no memory, so every device shares them."""

from typing import Any

from fewsplat.depth.stereo.formulas import bilinear, correlation_cost, transfer
from fewsplat.depth.stereo.level import USABLE, byte
from fewsplat.depth.stereo.plan import GAIN, LAST_X, LAST_Y, STRICTNESS
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, ints, maximum, minimum, where

FALLOFF = 0.03
"""The `likeness` that weighs a window's taps, so that a window keeps to its centre's surface."""
_NOISE = 0.3  # grey variance that counts as flat


@inline
def is_tap(du: Lanes, dv: Lanes) -> Lanes:
    """Of 5x5 pixels, a checkerboard and the centre's four neighbours: as good as all 25."""
    return du * du + dv * dv != 5


@inline
def tap_weight(colour: Lanes, likeness: Lanes) -> Lanes:
    return where(colour >= USABLE, maximum(likeness, 1 / 256), 0.0)


@inline
def tap_place(link: Any, stride: int, point: Any, slopes: Any, du: Lanes, dv: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The offset of a tap's quad in the source, and how far right and down of it the tap lies."""
    xu, xv, yu, yv = slopes
    column, row = _clamped(link, point[0] + xu * du + xv * dv, point[1] + yu * du + yv * dv)
    left, top = column.floor(), row.floor()
    return ints(top) * stride + ints(left), column - left, row - top


@inline
def grey_in(quad: Lanes, right: Lanes, down: Lanes) -> Lanes:
    return bilinear(byte(quad, 0), byte(quad, 1), byte(quad, 2), byte(quad, 3), right, down)


@inline
def variance(mean: Lanes, square: Lanes) -> Lanes:
    return maximum(square - mean * mean, 0.0)


@inline
def window_mismatch(covariance: Lanes, own_variance: Lanes, other_variance: Lanes, slopes: Any) -> Lanes:
    """1 - NCC; 2 where the plane, by its `jacobian`, shows the source its back or edge."""
    xu, xv, yu, yv = slopes
    cost, area = correlation_cost(covariance, own_variance, other_variance, _NOISE), xu * yv - xv * yu
    return where((area > 0.05) & (area < 20.0), minimum(cost, 2.0), 2.0)


@inline
def closest_pixel(link: Any, stride: int, x: Lanes, y: Lanes, ratio: Lanes) -> tuple[Lanes, Lanes]:
    """The offset of the source's pixel closest to a transferred point, and whether the point is in view."""
    column, row = _clamped(link, x, y)
    return ints(row + 0.5) * stride + ints(column + 0.5), ((column - x).abs() + (row - y).abs() < 0.5) & (ratio > 0)


@inline
def _clamped(link: Any, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes]:
    """The closest position within the source; a corner for NaN."""
    return minimum(maximum(x, 0.0), link[LAST_X]), minimum(maximum(y, 0.0), link[LAST_Y])


@inline
def colour_change(link: Any, own: Lanes, other: Lanes) -> Lanes:
    """From 0 for the source's very colour, allowing for its exposure, to 1 for a mismatch."""
    red = byte(own, 0) * link[GAIN] - byte(other, 0)
    green = byte(own, 1) * link[GAIN + 1] - byte(other, 1)
    blue = byte(own, 2) * link[GAIN + 2] - byte(other, 2)
    return minimum((red.abs() + green.abs() + blue.abs()) * link[STRICTNESS], 1.0)


@inline
def miss(back: Any, u: Lanes, v: Lanes, x: Lanes, y: Lanes, their_q: Lanes) -> Lanes:
    """By how many pixels a point misses (u, v) when warped `back` from (x, y) at the source's inverse depth."""
    back_u, back_v, _ = transfer(back, x, y, their_q)
    return ((back_u - u) * (back_u - u) + (back_v - v) * (back_v - v)).sqrt()
