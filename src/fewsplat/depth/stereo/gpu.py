"""PatchMatch sweeps on the GPU, with a thread for each pixel.

A launch writes one view's planes. It reads a copy of them, and other views', so no program sees another's work.
Planes therefore travel one step in a launch, where the CPU carries them down a band, so each sweep has a
second launch that only tries neighbours. Values are blocks (1, pixels), or (taps, pixels) within a window.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl

from fewsplat.depth.stereo.compare import (
    FALLOFF,
    closest_pixel,
    colour_change,
    grey_in,
    is_tap,
    miss,
    tap_place,
    tap_weight,
    variance,
    window_mismatch,
)
from fewsplat.depth.stereo.formulas import jacobian, transfer
from fewsplat.depth.stereo.level import MARGIN, USABLE, Level, byte, log2_likeness
from fewsplat.depth.stereo.plan import BACKWARD, LINK_SIZE, SOURCE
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
from fewsplat.kernels.gpu import INTERPRETED, Block, Constant, Pointer, gpu_kernel, programs, scalars, uploaded
from fewsplat.kernels.lanes import floats, ints
from fewsplat.kernels.vectors import Vector

_SPREAD = ((0, 0), (0, 5), (0, -5), (5, 0), (-5, 0), (0, 1), (0, -1), (1, 0), (-1, 0))
"""The offsets that are tried in the second launch. None may pass MARGIN."""
_BONDS = len(AROUND)
_BLOCK = 2048 if INTERPRETED else 64  # the interpreter's time goes by programs


class _Scales(NamedTuple):
    """The floats of a `Search`. Triton would compile again for its integers."""

    focal: float
    far: float
    near: float
    parallax: float


def sweep_all(level: Level, sweeps: Sequence[Sweep]) -> None:
    """Everything is uploaded first, since an upload waits for the launches before it."""
    colours, quads, planes = map(uploaded, (level.colours, level.quads, level.planes))
    searches = {sweep.search.photo: sweep.search for sweep in sweeps}
    links = {view: uploaded(search.links) for view, search in searches.items()}
    tables = [uploaded(sweep.trials) for sweep in sweeps]  # rows of one tensor would each compile for their alignment
    spread = uploaded(np.array([(NEIGHBOUR, *offset) for offset in _SPREAD], np.float32))
    around, before = uploaded(np.array(AROUND, np.int32)), torch.empty_like(planes[0, :3])
    for (search, energy, _, turn, key), table in zip(sweeps, tables, strict=True):
        view, count = search.photo, search.width * search.height
        scales = _Scales(search.focal, search.far, search.near, search.parallax)
        for trials in (table, spread):
            before.copy_(planes[view, :3])
            _sweep(
                programs(count, _BLOCK), colours, quads, planes, before, around, links[view], trials, scales, energy,
                view, search.width, count, colours.stride(1), colours.stride(0), len(search.links), len(trials),
                turn, key, _BLOCK,
            )  # fmt: skip
    level.planes[:] = planes.cpu().numpy()


@gpu_kernel(warps=2)
def _sweep(
    colours: Pointer, quads: Pointer, planes: Pointer, before: Pointer, around: Pointer, links: Pointer,
    trials: Pointer, scales: _Scales, energy: Energy, view: int, width: int, pixels: int, stride: int, area: int,
    sources: int, count: int, turn: int, key: int, block: Constant,
) -> None:  # fmt: skip
    index = tl.program_id(0) * block + tl.arange(0, block)[None, :]
    inside = tl.minimum(index, pixels - 1)  # spare threads repeat the last pixel, so that no load needs a mask
    row, column, start = inside // width, inside % width, tl.cast(view, tl.int64) * area
    at, u, v = (row + MARGIN) * stride + column + MARGIN, floats(column), floats(row)
    own_colours, step = colours + start + at, 1 - 2 * (turn & 1)
    colour = tl.load(own_colours)
    window = _weigh_window(own_colours, quads + start + at, stride, colour)
    level = colours, quads, planes, stride, area

    side = around + 2 * tl.arange(0, _BONDS)[:, None]
    right, down = tl.load(side), tl.load(side + 1)
    alike = log2_likeness(tl.load(own_colours + down * stride + right), colour, FALLOFF).exp2()
    bonds = bond(energy, alike, _plane_at(before + at + down * stride + right, area), right, down)

    best, least, trial = continued(_plane_at(before + at, area), 0, 0), tl.full((1, block), 99.0, tl.float32), 0
    while trial < count:
        kind, a, b = scalars(trials + 3 * trial, 3)
        if kind == NEIGHBOUR:
            du, dv = step * ints(a), step * ints(b)
            plane = continued(_plane_at(before + at + (dv * stride + du), area), du, dv)
        else:
            plane = random_plane(scales, kind, a, b, best, at, key + 3 * trial)
        if kind == BORROW:
            link = scalars(links + (trial + turn) % sources * LINK_SIZE, LINK_SIZE)
            x, y, ratio = transfer(link, u, v, tl.where(a > 0, plane[0], best[0]))
            theirs = _picture(planes, link, 4 * area, stride) + closest_pixel(link, stride, x, y, ratio)[0]
            plane = borrowed(link, u, v, x, y, _plane_at(theirs, area))
        cost = _total(roughness(scales, energy, bonds, plane, right, down))
        first, second, source = tl.full((1, block), 9.0, tl.float32), tl.full((1, block), 9.0, tl.float32), 0
        while source < sources:
            price = _cost_in(level, links + source * LINK_SIZE, energy, u, v, colour, window, plane)
            first, second = two_least(first, second, price)
            source += 1
        cost += in_best_sources(energy, sources, first, second)
        best, least = better((colour >= USABLE) & (plane[0] >= scales.far), plane, cost, best, least)
        trial += 1
    for channel in tl.static_range(3):
        tl.store(planes + 4 * start + channel * area + at, best[channel], index < pixels)


def _plane_at(place: Pointer, area: Block) -> Vector:
    return tl.load(place), tl.load(place + area), tl.load(place + 2 * area)


def _picture(array: Pointer, link: Any, size: Block, stride: Block) -> Pointer:
    """The first pixel of the link's source, in an array with `size` elements for each view."""
    return array + (link[SOURCE].to(tl.int64) * size + MARGIN * (stride + 1))


def _total(values: Block) -> Block:
    return tl.sum(values, 0, keep_dims=True)


def _taps() -> tuple[Block, Block, Block]:
    """The offsets of 5x5 pixels, padded to a power of two, and which are taps. The compiler drops the others."""
    place = tl.arange(0, 32)[:, None]
    du, dv = place % 5 - 2, place // 5 - 2
    return du, dv, (place < 25) & is_tap(du, dv)


def _weigh_window(colours: Pointer, quads: Pointer, stride: Block, centre: Block) -> Any:
    """The taps, their weights and weighted contrasts, and the grey mean and variance."""
    du, dv, used = _taps()
    colour, middle = tl.load(colours + (dv * stride + du)), byte(tl.load(quads), 0)
    grey = tl.where(used, byte(tl.load(quads + (dv * stride + du)), 0) - middle, 0.0)
    weight = tl.where(used, tap_weight(colour, log2_likeness(colour, centre, FALLOFF).exp2()), 0.0)
    weight *= 1.0 / (_total(weight) + 1e-12)
    mean, square = _total(weight * grey), _total(weight * grey * grey)
    return (floats(du), floats(dv), used), weight, weight * (grey - mean), mean + middle, variance(mean, square)


def _cost_in(
    level: Any, row: Pointer, energy: Energy, u: Block, v: Block, colour: Block, window: Any, plane: Any
) -> Block:
    """The plane's cost in the source whose link is at `row`."""
    colours, quads, planes, stride, area = level
    taps, weight, contrast, own_mean, own_variance = window
    link = scalars(row, LINK_SIZE)
    x, y, ratio = transfer(link, u, v, plane[0])
    slopes = jacobian(link, x, y, ratio, plane[1], plane[2])
    places, right, down = tap_place(link, stride, (x, y), slopes, taps[0], taps[1])
    value = grey_in(tl.load(_picture(quads, link, area, stride) + places), right, down) - own_mean
    weighted, covariance = tl.where(taps[2], weight * value, 0.0), _total(tl.where(taps[2], contrast * value, 0.0))
    spread = variance(_total(weighted), _total(tl.where(taps[2], weighted * value, 0.0)))
    mismatch = window_mismatch(covariance, own_variance, spread, slopes)

    offset, in_view = closest_pixel(link, stride, x, y, ratio)
    other = tl.load(_picture(colours, link, area, stride) + offset)
    trip = miss(link[BACKWARD:], u, v, x, y, tl.load(_picture(planes, link, 4 * area, stride) + offset))
    return source_cost(energy, in_view & (other >= USABLE), mismatch, colour_change(link, colour, other), trip)
