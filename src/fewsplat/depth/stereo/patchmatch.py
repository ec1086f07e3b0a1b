"""One sweep of PatchMatch over one view: each pixel tries its neighbours' planes, then changes of its own."""

from typing import Any, NamedTuple

import numpy as np

from fewsplat.depth.stereo.formulas import transfer
from fewsplat.depth.stereo.level import LINK_SIZE, MARGIN, Level, colour_distance
from fewsplat.depth.stereo.window import (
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
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, ints, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import gather, load, pointer, stack, store
from fewsplat.kernels.threads import jobs, run

BAND = 24
"""Rows in a job. A band sees its own new planes and the other bands' old ones."""
NEIGHBOUR, NUDGE, DRAW = 0, 1, 2
"""Kinds of trial. A trial is (NEIGHBOUR, du, dv), (NUDGE, pixels of parallax, slope) or (DRAW, 0, slope)."""

_AROUND = ((0, -1), (0, 1), (-1, 0), (1, 0), (-3, -3), (3, -3), (-3, 3), (3, 3))
_AROUND_FLOATS = 3 * LANES * len(_AROUND)


class Search(NamedTuple):
    """Where a view's planes are sought."""

    far: float  # least inverse depth
    near: float  # greatest inverse depth drawn at random
    parallax: float  # pixels moved in a typical source per unit of inverse depth
    focal: float


class Energy(NamedTuple):
    """What a plane pays for."""

    falloff: float = 0.04  # halvings of a tap's weight per unit of colour distance
    noise: float = 1.0  # grey variance that counts as flat
    unseen: float = 0.6  # cost in a source that does not show the point; no mismatch costs more
    second: float = 0.3  # share of the second best source
    colour: float = 0.003  # per unit of colour change
    roughness: float = 0.2  # for breaking with all neighbours
    reach: float = 2.0  # pixels of parallax that make a break
    disagreement: float = 0.0  # per pixel of round trip, up to 3


def sweep(
    level: Level,
    view: int,
    links: Array,
    search: Search,
    energy: Energy,
    taps: Array,
    trials: Array,
    turn: int,
    key: int,
) -> None:
    """Improve the planes of `view`: downwards on an even `turn`, upwards on an odd one."""
    camera = level.cameras[view]
    arrays = level.colours, level.quads, level.planes, level.planes[view].copy(), links, taps, trials
    size = camera.width, camera.height
    run(_sweep, -(-camera.height // BAND) + 1, *arrays, view, size, search, energy, turn, key)


@inline
def _uniform(counter: Lanes) -> Lanes:
    """A hash of integer lanes, in -1 to 1."""
    mixed = (counter ^ (counter >> 16)) * 0x21F0AAAD
    mixed = (mixed ^ (mixed >> 15)) * 0x735A2D97
    return floats(mixed ^ (mixed >> 15)) * 2.0**-31


@inline
def _plane_at(planes: Any, at: int, area: int, du: int, dv: int) -> tuple[Lanes, Lanes, Lanes]:
    """The planes stored at `at`, continued to the pixels from which that is (du, dv) away."""
    q, gu, gv = load(planes, at), load(planes, at + area), load(planes, at + 2 * area)
    return (q > 0) * (q - gu * du - gv * dv), gu, gv


@inline
def _data_cost(
    colours: Array,
    quads: Array,
    planes: Array,
    links: Array,
    pixel: Any,
    plane: Any,
    taps: Array,
    window: Any,
    energy: Any,
) -> Lanes:
    """The plane's cost in its two best sources."""
    u, v, colour, grey = pixel
    q, gu, gv = plane
    best, second = floats(9), floats(9)
    for index in range(len(links)):
        link = pointer(links, index * LINK_SIZE)
        x, y, ratio = transfer(link, u, v, q)
        offset, other, seen = landing(colours, link, x, y, ratio)
        cost = floats(energy.unseen)
        if bits(seen):
            match = window_cost(quads, link, (x, y, ratio), gu, gv, taps, window, grey, energy.noise)
            match += minimum(colour_change(link, colour, other), 60.0) * energy.colour
            if energy.disagreement > 0:
                miss = round_trip(link, u, v, x, y, gather(picture(planes, link), offset))
                match += minimum(miss, 3.0) * energy.disagreement
            cost = where(seen, minimum(match, cost + match * 0.05), cost)
        best, second = minimum(best, cost), minimum(second, maximum(best, cost))
    return best if len(links) == 1 else best + (second - best) * energy.second


@kernel
def _sweep(
    queue: Array, colours: Array, quads: Array, planes: Array, before: Array, links: Array, taps: Array, trials: Array,
    view: int, size: Any, search: Any, energy: Any, turn: int, key: int,
) -> None:  # fmt: skip
    window, around = stack(np.float32, WINDOW_FLOATS), stack(np.float32, _AROUND_FLOATS)
    stride, area = colours.shape[2], colours.shape[1] * colours.shape[2]
    own, old = pointer(planes, 3 * area * view), pointer(before, 0)
    step, blocks = 1 - 2 * (turn & 1), -(-size[0] // LANES)
    for band in jobs(queue):
        start = band * BAND - turn * 7 % BAND  # the seams move from sweep to sweep
        top, end = max(start, 0), min(start + BAND, size[1])
        cells = (end - top) * blocks
        for count in range(cells):
            cell = count if step > 0 else cells - 1 - count
            row, column = top + cell // blocks, cell % blocks * LANES
            at = (row + MARGIN) * stride + column + MARGIN
            colour = load(colours, view * area + at)
            usable = colour >= 1 << 24
            if not bits(usable):
                continue
            grey = weigh_window(colours, quads, view * area + at, taps, energy.falloff, window)
            pixel = floats(lane_index() + column), floats(row), colour, grey

            for i in range(len(_AROUND)):
                du, dv = _AROUND[i]
                there, memory = at + dv * stride + du, own if top <= row + dv < end else old
                theirs = load(memory, there)
                likeness = (
                    colour_distance(load(colours, view * area + there), colour) * -energy.falloff
                ).exp2_unclamped()
                store(around, 3 * LANES * i, (theirs > 0) * likeness * (energy.roughness / len(_AROUND)))
                store(around, 3 * LANES * i + LANES, theirs)
                store(around, 3 * LANES * i + 2 * LANES, _plane_at(memory, there, area, du, dv)[0])

            best_q, best_gu, best_gv = _plane_at(own, at, area, 0, 0)
            least = floats(99)
            for trial in range(len(trials)):
                kind, a, b = trials[trial, 0], trials[trial, 1], trials[trial, 2]
                if kind == NEIGHBOUR:
                    du, dv = step * int(a), step * int(b)
                    memory = own if top <= row + dv < end else old
                    q, gu, gv = _plane_at(memory, at + dv * stride + du, area, du, dv)
                else:
                    counter = (lane_index() + at) * 0x2C1B3C6D + ints(key + 3 * trial) * 0x297A2D39
                    if kind == NUDGE:
                        q, gu, gv = best_q + _uniform(counter) * (a / search.parallax), best_gu, best_gv
                    else:
                        q, gu, gv = (
                            _uniform(counter).abs() * (search.near - search.far) + search.far,
                            floats(0),
                            floats(0),
                        )
                    tilt = (q + 0.1 * search.near) * (b / search.focal)
                    gu, gv = (
                        gu + _uniform(counter + 0x297A2D39) * tilt,
                        gv + _uniform(counter + 0x52F45A72) * tilt,
                    )
                    q = maximum(q, search.far)

                cost = floats(0)
                for i in range(len(_AROUND)):
                    du, dv = _AROUND[i]
                    gap = (q + gu * du + gv * dv - load(around, 3 * LANES * i + LANES)).abs()
                    gap += (q - load(around, 3 * LANES * i + 2 * LANES)).abs()
                    cost += load(around, 3 * LANES * i) * minimum(
                        gap * (0.5 * search.parallax / energy.reach), 1.0
                    )
                hopeful = usable & (q >= search.far) & (cost < least)
                if bits(hopeful):
                    cost += _data_cost(
                        colours, quads, planes, links, pixel, (q, gu, gv), taps, window, energy
                    )
                    won = hopeful & (cost < least)
                    least, best_q = where(won, cost, least), where(won, q, best_q)
                    best_gu, best_gv = where(won, gu, best_gu), where(won, gv, best_gv)
            store(own, at, best_q)
            store(own, at + area, best_gu)
            store(own, at + 2 * area, best_gv)
