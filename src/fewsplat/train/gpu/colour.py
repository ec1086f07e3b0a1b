"""The plain appearance on the card, as in `train.colour`."""

import torch
from torch import Tensor

from fewsplat.kernels.gpu import programs
from fewsplat.raster.gpu.layout import CHUNK, column
from fewsplat.raster.gpu.shade import shade, shade_backward
from fewsplat.raster.inputs import CENTRE, Splats
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.gpu.links import GpuAppearance


class GpuColour(GpuAppearance):
    def __init__(self, bands: int) -> None:
        self._bands = bands

    def forward(self, table: Card, order: Order, frustum: Tensor) -> Splats:
        self._colours = torch.empty_like(table["base"])
        self._inputs = column(table.column("rest", 3 * self._bands)), self._bands, table.count, frustum[CENTRE:]
        shape = column(table["means"]), column(table["base"])
        shade(programs(table.count, CHUNK), *shape, *self._inputs, column(self._colours))
        return Splats(table["means"], table["quats"], table["scales"], table["opacities"], self._colours)

    def backward(self, table: Card, order: Order, d_splats: Splats, seen: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        gradients = d_splats._asdict()
        d_base, d_rest = torch.empty_like(table["base"]), torch.empty_like(table["rest"])
        columns, d_centre = (
            (self._colours, gradients.pop("features"), d_splats.means, d_base, d_rest),
            d_base.new_zeros(3),
        )
        shade_backward(
            programs(table.count, CHUNK), column(table["means"]), *self._inputs, *map(column, columns), d_centre
        )
        return gradients | {"base": d_base} | ({"rest": d_rest} if self._bands else {}), d_centre
