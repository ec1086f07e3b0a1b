"""Spherical harmonics to the colours of one view, and the gradients back. The columns are those of `cpu.shade`."""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel, scalars
from fewsplat.kernels.vectors import dot, scaled
from fewsplat.raster.gpu.layout import Column, chunk, row, set_row, set_rows, stacked, unstacked, vector
from fewsplat.raster.harmonics import DC, harmonics, harmonics_backward, sight


def _rest(rest: Column, bands: Constant, i: Block, mask: Block) -> Any:
    """The coefficients, as a tuple. Read as one block, they come in whole cache lines from rows and columns alike."""
    term = tl.arange(0, 16 if bands < 6 else 32 if bands < 11 else 64)[None, :]
    return unstacked(row(rest, term, i[:, None], mask[:, None] & (term < 3 * bands)))


@gpu_kernel()
def shade(
    means: Column, base: Column, rest: Column, bands: Constant, count: int, centre: Pointer, colours: Column
) -> None:
    i, exists = chunk(count)
    if bands > 0:
        basis = harmonics(sight(vector(means, i, exists), scalars(centre, 3))[0])
        coefficients = _rest(rest, bands, i, exists)
    for c in tl.static_range(3):
        colour = 0.5 + DC * row(base, c, i, exists)
        for k in tl.static_range(bands):
            colour += basis[k] * coefficients[3 * k + c]
        set_row(colours, c, i, exists, tl.where(colour < 0.0, 0.0, colour))


@gpu_kernel()
def shade_backward(
    means: Column,
    rest: Column,
    bands: Constant,
    count: int,
    centre: Pointer,
    colours: Column,
    d_colours: Column,
    d_means: Column,  # added to
    d_base: Column,
    d_rest: Column,
    d_centre: Pointer,  # (3,), added to
) -> None:
    i, exists = chunk(count)
    colour, given = vector(colours, i, exists), vector(d_colours, i, exists)
    red, green = tl.where(colour[0] > 0.0, given[0], 0.0), tl.where(colour[1] > 0.0, given[1], 0.0)
    blue = tl.where(colour[2] > 0.0, given[2], 0.0)
    set_rows(d_base, i, exists, exists, (DC * red, DC * green, DC * blue))
    if bands > 0:
        used = (red != 0.0) | (green != 0.0) | (blue != 0.0)
        direction, nearness = sight(vector(means, i, used), scalars(centre, 3))  # one not drawn may hold NaN
        basis, coefficients = harmonics(direction), _rest(rest, bands, i, used)
        d_terms: Any = ()
        d_basis: Any = ()
        for k in tl.static_range(15):
            if k < bands:
                d_terms += scaled(basis[k], (red, green, blue))
                d_basis += (dot((red, green, blue), coefficients[3 * k : 3 * k + 3]),)
            else:
                d_basis += (0.0,)
        term = tl.arange(0, len(coefficients))[None, :]
        set_row(d_rest, term, i[:, None], exists[:, None] & (term < 3 * bands), stacked(d_terms, len(coefficients)))
        moved = harmonics_backward(direction, nearness, d_basis)
        used &= (moved[0] + moved[1] + moved[2]) * 0.0 == 0.0
        for axis in tl.static_range(3):
            set_row(d_means, axis, i, used, row(d_means, axis, i, used) + moved[axis])
            tl.atomic_add(d_centre + axis, -tl.sum(tl.where(used, moved[axis], 0.0), 0), sem="relaxed")
