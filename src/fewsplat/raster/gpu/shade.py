"""Spherical harmonics to the colours of one view, and the gradients back, for kernels to call."""

from typing import Any, NamedTuple

import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Block, Constant, Pointer
from fewsplat.kernels.vectors import Vector
from fewsplat.raster.gpu.layout import Column, add_sums, blocks, fields, rows, set_rows, vector
from fewsplat.raster.harmonics import DC, harmonics, harmonics_backward, sight


class Harmonics(NamedTuple):
    """Stands for the features of `Splats`, which are then shaded only where they are seen."""

    base: Tensor  # (3, N)
    rest: Tensor | None  # (3 x bands, N); or None, if each Gaussian's follow its base in memory
    bands: int


def coefficients_of(base: Column, rest: Column | None, bands: Constant, i: Block, mask: Block) -> Any:
    if rest is None:
        terms = fields(blocks(base[0] + i * base[2], 3 + 3 * bands, mask))
    else:
        terms = vector(base, i, mask) + rows(rest, 0, 3 * bands, i, mask)
    return terms


def shaded(coefficients: Any, bands: Constant, mean: Vector, centre: Vector) -> Vector:
    basis = harmonics(sight(mean, centre)[0])
    colour: Any = ()
    for c in tl.static_range(3):
        total = 0.5 + DC * coefficients[c]
        for k in tl.static_range(bands):
            total += basis[k] * coefficients[3 + 3 * k + c]
        colour += (tl.where(total < 0.0, 0.0, total),)
    return colour


def marks(colour: Vector) -> Block:
    """Bit 3, and a bit for each channel that was not cut off at zero."""
    return 8 + tl.where(colour[0] > 0.0, 1, 0) + tl.where(colour[1] > 0.0, 2, 0) + tl.where(colour[2] > 0.0, 4, 0)


def passed(d_colours: Column, i: Block, mark: Block) -> Vector:
    """The gradient that gets past the cut-off."""
    r, g, b = vector(d_colours, i, mark > 0)
    return tl.where(mark & 1 > 0, r, 0.0), tl.where(mark & 2 > 0, g, 0.0), tl.where(mark & 4 > 0, b, 0.0)


def add_pull(seen_from: Any, d_basis: Any, i: Block, used: Block, d_means: Column, d_centre: Pointer | None) -> None:
    """Add what the fifteen harmonics' gradients at this `sight` ask of the means, and of the camera's centre."""
    (x, y, z), before = harmonics_backward(seen_from[0], seen_from[1], d_basis), vector(d_means, i, used)
    used &= (x + y + z) * 0.0 == 0.0
    set_rows(d_means, i, used, used, (before[0] + x, before[1] + y, before[2] + z))
    if d_centre is not None:
        add_sums(d_centre, used, (-x, -y, -z))
