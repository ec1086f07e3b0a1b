"""The planes that a pixel tries, and what each pays. These formulas read no memory, so every device shares them."""

from typing import Any, NamedTuple

from fewsplat.depth.stereo.chance import uniform
from fewsplat.depth.stereo.formulas import plane_from
from fewsplat.depth.stereo.plan import Search
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, maximum, minimum, where
from fewsplat.kernels.vectors import Vector

AROUND = ((0, -1), (0, 1), (-1, 0), (1, 0), (-3, -3), (3, -3), (-3, 3), (3, 3))
"""The neighbours that a plane should not break with."""
_SHARE = 1 / len(AROUND)

# A trial is a row (kind, a, b):
NEIGHBOUR = 0  # the plane at offset (a, b), mirrored on odd turns
NUDGE = 1  # the best plane, moved by up to `a` pixels of parallax and tilted by up to `b`
DRAW = 2  # a random depth, with a slope of up to `b`
BORROW = 3  # a source's plane, found through the best plane or, if `a` is 1, through a random depth


class Energy(NamedTuple):
    """What a plane pays, beside 1 - NCC."""

    unseen: float = 0.62  # in a source that does not show the point; a mismatch costs hardly more
    second: float = 0.3  # the share of the second best source
    colour: float = 0.1  # for landing on another colour
    roughness: float = 0.2  # for breaking with all neighbours
    reach: float = 2.0  # pixels of parallax that make a break
    disagreement: float = 0.07  # for each pixel of the round trip through the source's depth, up to 3


class Sweep(NamedTuple):
    """One visit to every pixel of a view."""

    search: Search
    energy: Energy
    trials: Array  # (T, 3) float32
    turn: int
    key: int


@inline
def continued(plane: Vector, du: Lanes, dv: Lanes) -> Vector:
    """A plane, as the pixel from which its own is (du, dv) away would hold it."""
    q, gu, gv = plane
    return where(q > 0, q - gu * du - gv * dv, 0.0), gu, gv


@inline
def random_plane(search: Any, kind: float, a: float, b: float, best: Vector, counter: Lanes, key: int) -> Vector:
    nudged, chance = kind == NUDGE, uniform(counter, key)
    q = where(nudged, best[0] + chance * (a / search.parallax), chance.abs() * search.near)
    tilt = (q + 0.1 * search.near) * (b / search.focal)
    gu = where(nudged, best[1], 0.0) + uniform(counter, key + 1) * tilt
    gv = where(nudged, best[2], 0.0) + uniform(counter, key + 2) * tilt
    return maximum(q, search.far), gu, gv


@inline
def borrowed(link: Any, u: Lanes, v: Lanes, x: Lanes, y: Lanes, theirs: Vector) -> Vector:
    """The plane of the source's pixel closest to (x, y)."""
    return plane_from(link, u, v, (x + 0.5).floor(), (y + 0.5).floor(), theirs)


@inline
def bond(energy: Energy, likeness: Lanes, theirs: Vector, du: Lanes, dv: Lanes) -> Vector:
    """With one of AROUND: the price of a break, its inverse depth, and that of its plane at this pixel."""
    return where(theirs[0] > 0, likeness, 0.0) * (energy.roughness * _SHARE), theirs[0], continued(theirs, du, dv)[0]


@inline
def roughness(search: Any, energy: Energy, tie: Vector, plane: Vector, du: Lanes, dv: Lanes) -> Lanes:
    """For how far the plane misses the point of a `bond`, and the bond's plane misses its point."""
    q, gu, gv = plane
    gap = (q + gu * du + gv * dv - tie[1]).abs() + (q - tie[2]).abs()
    return tie[0] * minimum(gap * (0.5 * (search.parallax / energy.reach)), 1.0)


@inline
def source_cost(energy: Energy, seen: Lanes, mismatch: Lanes, change: Lanes, trip: Lanes) -> Lanes:
    price = mismatch + change * energy.colour + minimum(trip, 3.0) * energy.disagreement
    return where(seen, minimum(price, energy.unseen + price * 0.05), energy.unseen)


@inline
def two_least(first: Lanes, second: Lanes, cost: Lanes) -> tuple[Lanes, Lanes]:
    return minimum(first, cost), minimum(second, maximum(first, cost))


@inline
def in_best_sources(energy: Energy, sources: int, first: Lanes, second: Lanes) -> Lanes:
    """A plane's cost from its `two_least`: the other sources may well be occluded."""
    return where(sources > 1, first + (second - first) * energy.second, first)


@inline
def better(hopeful: Lanes, plane: Vector, cost: Lanes, best: Vector, least: Lanes) -> tuple[Vector, Lanes]:
    won = hopeful & (cost < least)
    kept = where(won, plane[0], best[0]), where(won, plane[1], best[1]), where(won, plane[2], best[2])
    return kept, where(won, cost, least)
