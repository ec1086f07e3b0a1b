"""The plain appearance: Gaussians that stand still, coloured by spherical harmonics."""

from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.threads import run
from fewsplat.raster.cpu.rasteriser import Buffers, chunks
from fewsplat.raster.cpu.shade import shade, shade_backward
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.scene.gaussians import Gaussians
from fewsplat.train.table import Table
from fewsplat.train.view import View


class PlainColour:
    def __init__(self, degree: int) -> None:
        self._bands = (degree + 1) ** 2 - 1
        self._buffer = Buffers()

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats:
        self._colours = self._buffer("colours", 3, table.capacity)
        self._inputs = table.column("rest", 3 * self._bands), self._bands, table.count, frustum.packed
        run(shade, chunks(table.count), table["means"], table["scales"], table["base"], *self._inputs, self._colours)
        return Splats(table["means"], table["quats"], table["scales"], table["opacities"], self._colours)

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        gradients = d_splats._asdict()
        d_base, d_rest = gradients.pop("features"), self._buffer("d_rest", *table["rest"].shape)
        d_centre = np.empty((chunks(table.count), 3), np.float32)
        outputs = d_splats.means, d_base, d_rest, d_centre
        run(shade_backward, len(d_centre), table["means"], *self._inputs, seen, self._colours, d_base, *outputs)
        return gradients | {"base": d_base} | ({"rest": d_rest} if self._bands else {}), d_centre.sum(axis=0)

    def gpu(self, card: Any) -> Any:
        from fewsplat.train.gpu.colour import GpuColour

        return GpuColour(self._bands)


def gaussians(table: Table) -> Gaussians:
    """A copy of what the table holds."""
    means, quats, scales, opacities = (table.rows(name).copy() for name in Splats._fields[:4])
    harmonics = np.hstack([table.rows(name) for name in ("base", "rest") if name in table.columns])
    return Gaussians(means, quats, scales, opacities[:, 0], harmonics.reshape(table.count, -1, 3))
