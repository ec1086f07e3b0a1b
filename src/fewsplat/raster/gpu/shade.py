"""Spherical harmonics to the colours of one view, and the gradients back. The columns are those of `cpu.shade`."""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel
from fewsplat.raster.gpu.layout import CHUNK, Column, chunk, picked, placed, row, scalars, set_row, set_rows, vector
from fewsplat.raster.harmonics import DC, harmonics, harmonics_backward, sight

_TERMS = 64  # a power of two that holds degree 3's 45


def _basis(direction: Any, term: Block) -> Block:
    """(N, terms): the harmonic that each coefficient multiplies."""
    return placed(tl.full((CHUNK, _TERMS), 0.0, tl.float32), term // 3, 0, harmonics(direction))


@gpu_kernel()
def shade(
    means: Column, base: Column, rest: Column, bands: Constant, count: int, centre: Pointer, colours: Column
) -> None:
    i, exists = chunk(count)
    parts = 0.0, 0.0, 0.0
    if bands > 0:
        term = tl.arange(0, _TERMS)[None, :]
        coefficients = row(rest, term, i[:, None], exists[:, None] & (term < 3 * bands))
        direction = sight(vector(means, i, exists), scalars(centre, 3))[0]
        parts = picked(coefficients * _basis(direction, term), term % 3, 0, 3)
    for c in tl.static_range(3):
        colour = 0.5 + DC * row(base, c, i, exists) + parts[c]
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
        term, used = tl.arange(0, _TERMS)[None, :], (red != 0.0) | (green != 0.0) | (blue != 0.0)
        wanted = exists[:, None] & (term < 3 * bands)
        direction, nearness = sight(vector(means, i, used), scalars(centre, 3))  # one not drawn may hold NaN
        d_terms = placed(tl.full((CHUNK, _TERMS), 0.0, tl.float32), term % 3, 0, (red, green, blue))
        set_row(d_rest, term, i[:, None], wanted, d_terms * _basis(direction, term))
        d_basis = picked(d_terms * row(rest, term, i[:, None], wanted & used[:, None]), term // 3, 0, 15)
        moved = harmonics_backward(direction, nearness, d_basis)
        used &= (moved[0] + moved[1] + moved[2]) * 0.0 == 0.0
        for axis in tl.static_range(3):
            set_row(d_means, axis, i, used, row(d_means, axis, i, used) + moved[axis])
            tl.atomic_add(d_centre + axis, -tl.sum(tl.where(used, moved[axis], 0.0), 0), sem="relaxed")
