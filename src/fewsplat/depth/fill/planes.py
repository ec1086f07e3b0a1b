"""One plane for each segment, by belief propagation over candidates that are drawn as it goes (PMBP)."""

from typing import Any, NamedTuple

import numpy as np

from fewsplat.depth.fill.candidates import BELIEF, MESSAGES, ROWS, cheapest, draw
from fewsplat.depth.fill.kin import KIN, find_kin
from fewsplat.depth.fill.segments import CELL, Segments
from fewsplat.depth.stereo.compare import colour_change
from fewsplat.depth.stereo.formulas import transfer
from fewsplat.depth.stereo.level import MARGIN, SUPPORT, Level
from fewsplat.depth.stereo.plan import LINK_SIZE, Search
from fewsplat.depth.stereo.window import landing, picture, round_trip
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, ints, maximum, minimum, where
from fewsplat.kernels.memory import gather, load, pointer, store, zeros

_SAMPLES = 16  # pixels of a segment that are looked at


class Prices(NamedTuple):
    """What a plane pays for each pixel of its segment, and for each pixel of a border."""

    tolerance: float = 1.5  # pixels of parallax from a matched pixel that cost all its support
    colour: float = 0.3  # for landing on another colour in a source
    unseen: float = 0.27  # for being hidden from a source, or outside its picture
    empty: float = 0.5  # for standing where a source sees through
    hearsay: float = 0.2  # how far a source's depth counts where it has no support
    nearness: float = 0.02  # for being near: what cannot be matched is mostly background
    kin: float = 0.4  # for leaving matched segments of like colour
    kinship: float = 0.15  # the relative change of depth that leaves them
    slant: float = 0.003  # for facing away from the camera
    step: float = 1.5  # at a border of like colours, for a break
    bend: float = 0.5  # at a border of like colours, for a break or a crease
    leap: float = 3.0  # at any border, for the relative change of depth
    reach: float = 2.0  # pixels of parallax that make a break, beside 1% of depth
    echo: float = 0.33  # share of a belief that is passed on, so that loops do not count it many times


def choose_planes(
    level: Level, search: Search, segments: Segments, coarse: Array | None, rounds: int, key: int
) -> Array:
    """(N, 3) planes, given at pixel (0, 0). They start from the planes (4, h, w) of a `coarse` level."""
    state = zeros((len(segments.means), ROWS, LANES))
    if coarse is not None:
        scale = np.array([coarse.shape[2] / search.width, coarse.shape[1] / search.height])
        cells = ((segments.means[:, :2] + 0.5) * scale).astype(int)
        q, *slopes = coarse[:3, cells[:, 1], cells[:, 0]]
        gu, gv = slopes * scale[:, None]
        u, v = ((cells + 0.5) / scale - 0.5).T
        state[:, :3] = np.column_stack([q - gu * u - gv * v, gu, gv])[..., None]
        state[:, BELIEF] = ((q > 0) & (segments.means[:, 5] > 0))[:, None]
    kin = find_kin(level.planes[search.photo], segments)
    grid = np.arange(len(state)).reshape(-1, segments.columns)
    for turn in range(rounds):  # along rows and columns in turn, from each corner
        order = (grid if turn & 2 else grid.T)[:: 1 - 2 * (turn & 1), :: 1 - 2 * ((turn ^ turn >> 2) & 1)].ravel()
        order = order[segments.means[order, 5] > 0]
        _visit(
            level.colours, level.planes, search, Prices(), segments, state, order, kin, key + turn * LANES * len(state)
        )
    return state[grid.ravel(), :3, state[:, BELIEF].argmin(1)]


@kernel
def _visit(
    colours: Array,
    planes: Array,
    search: Search,
    prices: Prices,
    segments: Segments,
    state: Array,
    order: Array,
    kin: Array,
    key: int,
) -> None:
    for i in order:
        draw(planes[search.photo], search, segments, state, i, key + LANES * i)
        mine = pointer(state, i * ROWS * LANES)
        q, gu, gv = plane = load(mine, 0), load(mine, LANES), load(mine, 2 * LANES)
        middle = maximum(q + gu * segments.means[i, 0] + gv * segments.means[i, 1], 0.0)

        first, size = segments.starts[i], segments.starts[i + 1] - segments.starts[i]
        cost, samples = floats(0), min(size, _SAMPLES)
        for sample in range(samples):
            at = segments.pixels[first + (2 * sample + 1) * size // (2 * samples)]
            cost += _pixel_price(colours, planes, search, prices, at, plane) * (1 / samples)
        for k in range(KIN):
            u, v, other, weight = kin[i, k, 0], kin[i, k, 1], kin[i, k, 2], kin[i, k, 3]
            gap = minimum((middle - other).abs(), (q + gu * u + gv * v - other).abs())
            cost += minimum(gap * (1 / (prices.kinship * other + 2 / search.parallax)), 1.0) * (weight * prices.kin)
        slant = (gu * gu + gv * gv).sqrt() * search.focal / (middle + 0.1 * search.near)
        belief = (cost + middle * (prices.nearness / search.near) + minimum(slant, 10.0) * prices.slant) * size

        scale = 1.0 / (middle * 0.01 + prices.reach / search.parallax)
        for side in range(9):
            theirs = pointer(state, segments.neighbours[i, side] * ROWS * LANES)
            border, message = pointer(segments.borders, (9 * i + side) * 4), floats(0)
            if border[2] > 0 and theirs[BELIEF * LANES] > 0:
                message = _message(theirs, 8 - side, border, plane, scale, search, prices)
            _store_lowered(pointer(mine, (MESSAGES + side) * LANES), message, 0.0)
            belief += message
        _store_lowered(pointer(mine, BELIEF * LANES), belief, 1.0)


@inline
def _store_lowered(row: Any, costs: Lanes, least: float) -> None:
    store(row, 0, costs)
    store(row, 0, costs - row[cheapest(row)] + least)


@inline
def _pixel_price(colours: Array, planes: Array, search: Search, prices: Prices, at: int, plane: Any) -> Lanes:
    row, column = divmod(at, colours.shape[2])
    u, v = floats(column - MARGIN), floats(row - MARGIN)
    unbounded = plane[0] + plane[1] * u + plane[2] * v
    q = minimum(maximum(unbounded, search.far), search.near)
    miss = (q - planes[search.photo, 0, row, column]).abs() * (search.parallax / prices.tolerance)
    cost = minimum(miss, 1.0) * planes[search.photo, SUPPORT, row, column]
    cost += minimum((q - unbounded).abs() * search.parallax, 1.0) * 0.1
    for index in range(len(search.links)):
        link = pointer(search.links, index * LINK_SIZE)
        x, y, ratio = transfer(link, u, v, q)
        offset, colour, seen = landing(colours, link, x, y, ratio)
        source = picture(planes, link)
        theirs, support = gather(source, offset), gather(source, offset + SUPPORT * colours[0].size)
        apart = minimum(maximum(round_trip(link, u, v, x, y, theirs) * 0.5 - 0.5, 0.0), 1.0)
        apart *= maximum(minimum(support * 4.0, 1.0), prices.hearsay)
        change = colour_change(link, ints(colours[search.photo, row, column]), colour) * prices.colour
        price = change + apart * where(q * ratio > theirs, prices.empty, prices.unseen - change)
        cost += where(seen, price, prices.unseen) * (1 / len(search.links))
    return cost


@inline
def _message(theirs: Any, side: int, border: Any, plane: Any, scale: Lanes, search: Search, prices: Prices) -> Lanes:
    """For each candidate, the least that the neighbour, which has this segment on its `side`, must pay."""
    u, v, length, alike = border[0], border[1], border[2], border[3]
    edge, message = plane[0] + plane[1] * u + plane[2] * v, floats(1e9)
    for k in range(LANES):
        gu, gv = theirs[LANES + k], theirs[2 * LANES + k]
        other = theirs[k] + gu * u + gv * v
        step = (edge - other).abs()
        bend = step + ((plane[1] - gu).abs() + (plane[2] - gv).abs()) * (2 * CELL)
        price = (minimum(step * scale, 1.0) * prices.step + minimum(bend * scale, 1.0) * prices.bend) * alike
        price += step / (edge.abs() + (abs(other) + 0.1 * search.near)) * (length * prices.leap)
        belief = prices.echo * theirs[BELIEF * LANES + k] - theirs[(MESSAGES + side) * LANES + k]
        message = minimum(price + belief, message)
    return message
