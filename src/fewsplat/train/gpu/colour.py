"""The plain appearance on the card, as in `train.colour`.

Harmonics are most of what a step moves through memory, so their gradient is never stored: Adam takes it at once.
"""

from typing import Any

import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Constant, Pointer, gpu_kernel, programs, scalars
from fewsplat.kernels.vectors import dot, scaled
from fewsplat.raster.gpu.layout import CHUNK, Column, chunk, column, rows, vector, zeros
from fewsplat.raster.gpu.shade import Harmonics, add_pull, passed
from fewsplat.raster.harmonics import DC, harmonics, sight
from fewsplat.raster.inputs import CENTRE, Splats
from fewsplat.train.gpu.adam import descend, optimisers
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.gpu.links import GpuAppearance


@gpu_kernel()
def _recolour(
    count: int,
    seen: Pointer,
    means: Column,
    frustum: Pointer,
    d_colours: Column,
    d_means: Column,
    d_centre: Pointer,
    columns: tuple[Any, ...],  # `optimisers` of the base and the rest
    bands: Constant,
) -> None:
    (i, exists), (base, rest) = chunk(count), columns
    mark = tl.load(seen + i, exists, 0)
    live, given = mark > 0, passed(d_colours, i, mark)
    descend(base, 0, i, live, vector(base[2], i, live), scaled(DC, given))
    if bands > 0:
        seen_from = sight(vector(means, i, live), scalars(frustum + CENTRE, 3))
        basis, d_basis, band = harmonics(seen_from[0]), zeros(15, CHUNK), 0
        while band < bands:  # unrolled, it would keep every address in registers
            terms, factor = rows(rest[2], 3 * band, 3, i, live), basis[0]
            before, d_basis = d_basis, ()
            for k in tl.static_range(15):
                factor = tl.where(band == k, basis[k], factor)
                d_basis += (tl.where(band == k, dot(given, terms), before[k]),)
            descend(rest, 3 * band, i, live, terms, scaled(factor, given))
            band += 1
        add_pull(seen_from, d_basis, i, live, d_means, d_centre)


class GpuColour(GpuAppearance):
    def __init__(self, bands: int) -> None:
        self._bands = bands

    def forward(self, table: Card, order: Order, frustum: Tensor) -> Splats:
        self._frustum, colours = frustum, Harmonics(table["base"], table.column("rest", 3 * self._bands), self._bands)
        return Splats(table["means"], table["quats"], table["scales"], table["opacities"], colours)

    def backward(self, table: Card, order: Order, d_splats: Splats, seen: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        gradients, d_centre = d_splats._asdict(), d_splats.means.new_zeros(3)
        inputs = table.count, seen, column(table["means"]), self._frustum, column(gradients.pop("features"))
        own = optimisers(table, {name: table[name] for name in ("base", "rest")[: 1 + bool(self._bands)]}, order.rates)
        _recolour(
            programs(table.count, CHUNK), *inputs, column(d_splats.means), d_centre, (own[0], own[-1]), self._bands
        )
        return gradients, d_centre
