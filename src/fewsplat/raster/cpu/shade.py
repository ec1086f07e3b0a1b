"""Spherical harmonics to the colours of one view, and the gradients back.

`base` is the (3, capacity) column of constant terms. `rest` is (3 K, capacity), by harmonic and then colour,
of which the first `bands` harmonics are used.
"""

from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, maximum, total
from fewsplat.kernels.memory import load, prefetch, stack, store
from fewsplat.kernels.threads import jobs
from fewsplat.kernels.vectors import Vector, broadcast
from fewsplat.raster.cpu.cull import out_of_view
from fewsplat.raster.cpu.layout import SQUARE, chunk_range, row, set_row, vector
from fewsplat.raster.harmonics import DC, harmonics, harmonics_backward, sight
from fewsplat.raster.inputs import CENTRE

_AHEAD = 4 * LANES


@inline
def _direction(means: Array, i: int, view: Array, basis: Any) -> tuple[Vector, Lanes]:
    """Sixteen Gaussians' `sight`; its harmonics go to `basis`."""
    direction, nearness = sight(vector(means, i), broadcast(view, CENTRE))
    for k, value in enumerate(harmonics(direction)):
        store(basis, k * LANES, value)
    return direction, nearness


@kernel
def shade(
    queue: Array,
    means: Array,
    log_scales: Array,  # with none, every Gaussian is coloured
    base: Array,
    rest: Array,
    bands: int,
    count: int,
    view: Array,
    colours: Array,
) -> None:
    """Colours that depend on the view are left as they were for Gaussians out of view."""
    basis = stack(np.float32, SQUARE)
    for job in jobs(queue):
        for i in chunk_range(job, count):
            if bands:
                if len(log_scales) and out_of_view(means, log_scales, i, view):
                    continue
                _direction(means, i, view, basis)
            for c in range(3):
                colour = 0.5 + DC * row(base, c, i)
                for k in range(bands):
                    colour += load(basis, k * LANES) * row(rest, 3 * k + c, i)
                set_row(colours, c, i, maximum(0.0, colour))


@kernel
def shade_backward(
    queue: Array,
    means: Array,
    rest: Array,
    bands: int,
    count: int,
    view: Array,
    seen: Array,
    colours: Array,
    d_colours: Array,
    d_means: Array,  # added to
    d_base: Array,
    d_rest: Array,
    d_centre: Array,  # (jobs, 3)
) -> None:
    basis, sums = stack(np.float32, SQUARE), stack(np.float32, SQUARE)
    for job in jobs(queue):
        moved = floats(0.0), floats(0.0), floats(0.0)
        for i in chunk_range(job, count):
            if not seen[i // LANES]:
                continue
            if bands:
                direction, nearness = _direction(means, i, view, basis)
                for k in range(LANES):
                    store(sums, k * LANES, 0.0)
            for c in range(3):
                d_colour = (row(colours, c, i) > 0.0) * row(d_colours, c, i)
                set_row(d_base, c, i, DC * d_colour)
                for k in range(bands):
                    ahead = (3 * k + c) * rest.shape[1] + i + _AHEAD  # too many rows for the processor to follow
                    prefetch(rest, ahead)
                    prefetch(d_rest, ahead)
                    used = d_colour != 0.0  # a Gaussian that was not drawn may hold NaN
                    set_row(d_rest, 3 * k + c, i, used * (d_colour * load(basis, k * LANES)))
                    store(sums, k * LANES, load(sums, k * LANES) + used * (d_colour * row(rest, 3 * k + c, i)))
            if bands:
                x, y, z = harmonics_backward(direction, nearness, _fifteen(sums))
                finite = (x + y + z) * 0.0 == 0.0
                for axis, value in enumerate((x, y, z)):
                    set_row(d_means, axis, i, row(d_means, axis, i) + finite * value)
                moved = moved[0] + finite * x, moved[1] + finite * y, moved[2] + finite * z
        for axis, value in enumerate(moved):
            d_centre[job, axis] = -total(value)


@inline
def _fifteen(memory: Any) -> tuple[Lanes, ...]:
    return _five(memory, 0) + _five(memory, 5 * LANES) + _five(memory, 10 * LANES)


@inline
def _five(m: Any, at: int) -> tuple[Lanes, ...]:
    return load(m, at), load(m, at + 16), load(m, at + 32), load(m, at + 48), load(m, at + 64)
