"""A PatchMatch sweep on the CPU: down or up bands of rows, sixteen pixels at a time."""

from typing import Any

import numpy as np

from fewsplat.depth.stereo.compare import FALLOFF, colour_change
from fewsplat.depth.stereo.formulas import transfer
from fewsplat.depth.stereo.level import MARGIN, USABLE, Level, likeness
from fewsplat.depth.stereo.plan import LINK_SIZE, Search
from fewsplat.depth.stereo.trials import (
    AROUND,
    BORROW,
    NEIGHBOUR,
    Energy,
    Sweep,
    better,
    bond,
    borrowed,
    continued,
    in_best_sources,
    random_plane,
    roughness,
    source_cost,
    two_least,
)
from fewsplat.depth.stereo.window import WINDOW_FLOATS, landing, picture, round_trip, weigh_window, window_cost
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, lane_index
from fewsplat.kernels.memory import gather, load, pointer, stack, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import Vector

_BAND = 24  # rows in a job; a band sees its own new planes and the other bands' old ones
_BOND_FLOATS = 3 * LANES * len(AROUND)


def sweep(level: Level, task: Sweep) -> None:
    before = level.planes[task.search.photo].copy()
    run(_sweep, task.search.height // _BAND + 2, level.colours, level.quads, level.planes, before, *task)


@kernel
def _sweep(
    queue: Array, colours: Array, quads: Array, planes: Array, before: Array,
    search: Search, energy: Energy, trials: Array, turn: int, key: int,
) -> None:  # fmt: skip
    window, bonds = stack(np.float32, WINDOW_FLOATS), stack(np.float32, _BOND_FLOATS)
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
            for i in range(len(AROUND)):
                du, dv = AROUND[i]
                there, memory = at + dv * stride + du, own if top <= row + dv < end else old
                alike = likeness(load(own_colours, there), colour, FALLOFF)
                _store_plane(bonds, 3 * LANES * i, LANES, bond(energy, alike, _plane_at(memory, there, area), du, dv))

            best, least = continued(_plane_at(own, at, area), 0, 0), floats(99)
            for trial in range(len(trials)):
                kind, a, b = trials[trial, 0], trials[trial, 1], trials[trial, 2]
                if kind == NEIGHBOUR:
                    du, dv = step * int(a), step * int(b)
                    memory = own if top <= row + dv < end else old
                    plane = continued(_plane_at(memory, at + dv * stride + du, area), du, dv)
                else:
                    plane = random_plane(search, kind, a, b, best, lane_index() + at, key + 3 * trial)
                if kind == BORROW:
                    link = pointer(search.links, (trial + turn) % len(search.links) * LINK_SIZE)
                    plane = _from_source(colours, planes, link, u, v, plane[0] if a > 0 else best[0])
                cost = _roughness(search, energy, bonds, plane)
                hopeful = (colour >= USABLE) & (plane[0] >= search.far) & (cost < least)
                if bits(hopeful):
                    cost += _mismatch(colours, quads, planes, search.links, energy, pixel, window, plane)
                    best, least = better(hopeful, plane, cost, best, least)
            _store_plane(own, at, area, best)


@inline
def _plane_at(planes: Any, at: int, area: int) -> Vector:
    return load(planes, at), load(planes, at + area), load(planes, at + 2 * area)


@inline
def _store_plane(planes: Any, at: int, area: int, plane: Vector) -> None:
    for channel in range(3):
        store(planes, at + channel * area, plane[channel])


@inline
def _from_source(colours: Array, planes: Array, link: Any, u: Lanes, v: Lanes, q: Lanes) -> Vector:
    """The source's plane where inverse depth `q` lands."""
    x, y, ratio = transfer(link, u, v, q)
    offset, source, area = landing(colours, link, x, y, ratio)[0], picture(planes, link), planes.strides[1] // 4
    theirs = gather(source, offset), gather(source, offset + area), gather(source, offset + 2 * area)
    return borrowed(link, u, v, x, y, theirs)


@inline
def _roughness(search: Search, energy: Energy, bonds: Any, plane: Vector) -> Lanes:
    cost = floats(0)
    for i in range(len(AROUND)):
        du, dv = AROUND[i]
        cost += roughness(search, energy, _plane_at(bonds, 3 * LANES * i, LANES), plane, du, dv)
    return cost


@inline
def _mismatch(
    colours: Array, quads: Array, planes: Array, links: Array, energy: Energy, pixel: Any, window: Any, plane: Any
) -> Lanes:
    (u, v, colour, grey), (q, gu, gv) = pixel, plane
    first, second = floats(9), floats(9)
    for index in range(len(links)):
        link = pointer(links, index * LINK_SIZE)
        x, y, ratio = transfer(link, u, v, q)
        offset, other, seen = landing(colours, link, x, y, ratio)
        cost = floats(energy.unseen)
        if bits(seen):
            mismatch, trip = window_cost(quads, link, (x, y, ratio), gu, gv, window, grey), floats(0)
            if energy.disagreement > 0:
                trip = round_trip(link, u, v, x, y, gather(picture(planes, link), offset))
            cost = source_cost(energy, seen, mismatch, colour_change(link, colour, other), trip)
        first, second = two_least(first, second, cost)
    return in_best_sources(energy, len(links), first, second)
