"""PatchMatch: each pixel tries its neighbours' planes, other views' planes and random ones."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from fewsplat.depth.stereo.chance import uniform
from fewsplat.depth.stereo.formulas import plane_from, transfer
from fewsplat.depth.stereo.level import MARGIN, USABLE, Level, likeness
from fewsplat.depth.stereo.plan import LINK_SIZE, Search
from fewsplat.depth.stereo.window import (
    FALLOFF,
    WINDOW_FLOATS,
    colour_change,
    landing,
    picture,
    round_trip,
    weigh_window,
    window_cost,
)
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import gather, load, pointer, stack, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.runtime.progress import track

_BAND = 24  # rows in a job; a band sees its own new planes and the other bands' old ones
_AROUND = ((0, -1), (0, 1), (-1, 0), (1, 0), (-3, -3), (3, -3), (-3, 3), (3, 3))
_AROUND_FLOATS = 3 * LANES * len(_AROUND)

# A trial is a row (kind, a, b):
_NEIGHBOUR = 0  # the plane at offset (a, b), mirrored when sweeping upwards
_NUDGE = 1  # the best plane, moved by up to `a` pixels of parallax and tilted by up to `b`
_DRAW = 2  # a random depth, with a slope of up to `b`
_BORROW = 3  # a source's plane, found through the best plane or, if `a` is 1, through a random depth
_OFFSETS = (((-1, 0), (3, 0), (-5, -2), (2, 4)), ((1, 0), (-3, 0), (7, -2), (-2, 8)))


class Effort(NamedTuple):
    sweeps: int
    draws: int  # random depths a pixel tries in each sweep, alone and through a source


class Energy(NamedTuple):
    """What a plane pays, beside 1 - NCC."""

    unseen: float = 0.62  # in a source that does not show the point; a mismatch costs hardly more
    second: float = 0.3  # the share of the second best source
    colour: float = 0.1  # for landing on another colour
    roughness: float = 0.2  # for breaking with all neighbours
    reach: float = 2.0  # pixels of parallax that make a break
    disagreement: float = 0.07  # for each pixel of the round trip through the source's depth, up to 3


def match(level: Level, searches: Sequence[Search], effort: Effort, rng: np.random.Generator) -> None:
    """Improve the planes of `level` in place, sweeping down and up in turn."""
    label = f"Stereo at {max(max(search.width, search.height) for search in searches)} px"
    for turn, search in track(product(range(effort.sweeps), searches), label, effort.sweeps * len(searches)):
        # The views find their own depths first, or their agreement would prove nothing.
        energy = Energy() if 2 * turn >= effort.sweeps else Energy(disagreement=0.0)
        trials = [
            *((_NEIGHBOUR, *offset) for offset in ((0, 0), (0, -1), *_OFFSETS[turn // 2 % 2])),
            *[(_DRAW, 0, 1.5)] * effort.draws,
            *[(_BORROW, 1, 0)] * effort.draws,
            *((_BORROW, 0, 0), (_NUDGE, 2, 1), (_NUDGE, 0.5, 0.1), (_NUDGE, 0.1, 0.5)),
        ]
        arrays = level.colours, level.quads, level.planes, level.planes[search.photo].copy()
        bands, key = search.height // _BAND + 2, int(rng.integers(2**30))
        run(_sweep, bands, *arrays, search, energy, np.array(trials, np.float32), turn, key)


@kernel
def _sweep(
    queue: Array, colours: Array, quads: Array, planes: Array, before: Array,
    search: Search, energy: Energy, trials: Array, turn: int, key: int,
) -> None:  # fmt: skip
    window, around = stack(np.float32, WINDOW_FLOATS), stack(np.float32, _AROUND_FLOATS)
    stride, area = colours.shape[2], colours.shape[1] * colours.shape[2]
    own, old = pointer(planes, 4 * area * search.photo), pointer(before, 0)
    own_colours = pointer(colours, area * search.photo)
    step, blocks = 1 - 2 * (turn & 1), -(-search.width // LANES)
    for band in jobs(queue):
        start = band * _BAND - turn * 7 % _BAND  # the seams move from sweep to sweep
        top, end = max(start, 0), min(start + _BAND, search.height)
        cells = (end - top) * blocks
        for count in range(cells):
            cell = count if step > 0 else cells - 1 - count
            row, column = top + cell // blocks, cell % blocks * LANES
            at = (row + MARGIN) * stride + column + MARGIN
            u, v, colour = floats(lane_index() + column), floats(row), load(own_colours, at)
            if not bits(colour >= USABLE):
                continue
            pixel = u, v, colour, weigh_window(colours, quads, area * search.photo + at, window)
            for i in range(len(_AROUND)):
                du, dv = _AROUND[i]
                there, memory = at + dv * stride + du, own if top <= row + dv < end else old
                weight = (load(memory, there) > 0) * likeness(load(own_colours, there), colour, FALLOFF)
                store(around, 3 * LANES * i, weight * (energy.roughness / len(_AROUND)))
                store(around, 3 * LANES * i + LANES, load(memory, there))
                store(around, 3 * LANES * i + 2 * LANES, _continued(memory, there, area, du, dv)[0])

            best, least = _continued(own, at, area, 0, 0), floats(99)
            for trial in range(len(trials)):
                kind, a, b = trials[trial, 0], trials[trial, 1], trials[trial, 2]
                if kind == _NEIGHBOUR:
                    du, dv = step * int(a), step * int(b)
                    memory = own if top <= row + dv < end else old
                    plane = _continued(memory, at + dv * stride + du, area, du, dv)
                else:
                    plane = _random(search, kind, a, b, best, lane_index() + at, key + 3 * trial)
                if kind == _BORROW:
                    link = pointer(search.links, (trial + turn) % len(search.links) * LINK_SIZE)
                    plane = _borrowed(colours, planes, link, u, v, plane[0] if a > 0 else best[0])
                cost = _roughness(around, plane, search.parallax / energy.reach)
                hopeful = (colour >= USABLE) & (plane[0] >= search.far) & (cost < least)
                if bits(hopeful):
                    cost += _mismatch(colours, quads, planes, search.links, energy, pixel, window, plane)
                    won = hopeful & (cost < least)
                    least = where(won, cost, least)
                    best = (where(won, plane[0], best[0]), where(won, plane[1], best[1]), where(won, plane[2], best[2]))
            for channel in range(3):
                store(own, at + channel * area, best[channel])


@inline
def _continued(planes: Any, at: int, area: int, du: int, dv: int) -> tuple[Lanes, Lanes, Lanes]:
    """The planes stored at `at`, continued to the pixels from which that is (du, dv) away."""
    q, gu, gv = load(planes, at), load(planes, at + area), load(planes, at + 2 * area)
    return (q > 0) * (q - gu * du - gv * dv), gu, gv


@inline
def _random(search: Search, kind: float, a: float, b: float, best: Any, counter: Lanes, key: int) -> Any:
    q, gu, gv = best
    if kind == _NUDGE:
        q += uniform(counter, key) * (a / search.parallax)
    else:
        q, gu, gv = uniform(counter, key).abs() * search.near, floats(0), floats(0)
    tilt = (q + 0.1 * search.near) * (b / search.focal)
    return (maximum(q, search.far), gu + uniform(counter, key + 1) * tilt, gv + uniform(counter, key + 2) * tilt)


@inline
def _borrowed(colours: Array, planes: Array, link: Any, u: Lanes, v: Lanes, q: Lanes) -> Any:
    """The source's plane where inverse depth `q` lands."""
    x, y, ratio = transfer(link, u, v, q)
    offset, source, area = (landing(colours, link, x, y, ratio)[0], picture(planes, link), planes.strides[1] // 4)
    theirs = gather(source, offset), gather(source, offset + area), gather(source, offset + 2 * area)
    return plane_from(link, u, v, (x + 0.5).floor(), (y + 0.5).floor(), theirs)


@inline
def _roughness(around: Any, plane: Any, scale: float) -> Lanes:
    """How far the plane misses the neighbours' points, and their planes miss its point."""
    q, gu, gv = plane
    cost = floats(0)
    for i in range(len(_AROUND)):
        du, dv = _AROUND[i]
        gap = (q + gu * du + gv * dv - load(around, 3 * LANES * i + LANES)).abs()
        gap += (q - load(around, 3 * LANES * i + 2 * LANES)).abs()
        cost += load(around, 3 * LANES * i) * minimum(gap * (0.5 * scale), 1.0)
    return cost


@inline
def _mismatch(
    colours: Array, quads: Array, planes: Array, links: Array, energy: Energy, pixel: Any, window: Any, plane: Any
) -> Lanes:
    """The plane's cost in its two best sources: the others may well be occluded."""
    (u, v, colour, grey), (q, gu, gv) = pixel, plane
    best, second = floats(9), floats(9)
    for index in range(len(links)):
        link = pointer(links, index * LINK_SIZE)
        x, y, ratio = transfer(link, u, v, q)
        offset, other, seen = landing(colours, link, x, y, ratio)
        cost = floats(energy.unseen)
        if bits(seen):
            price = window_cost(quads, link, (x, y, ratio), gu, gv, window, grey)
            price += colour_change(link, colour, other) * energy.colour
            if energy.disagreement > 0:
                miss = round_trip(link, u, v, x, y, gather(picture(planes, link), offset))
                price += minimum(miss, 3.0) * energy.disagreement
            cost = where(seen, minimum(price, cost + price * 0.05), cost)
        best, second = minimum(best, cost), minimum(second, maximum(best, cost))
    return best if len(links) == 1 else best + (second - best) * energy.second
