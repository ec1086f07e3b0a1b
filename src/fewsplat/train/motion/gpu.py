"""Motion's two links on the card: see `slicing` and `backing`."""

from collections.abc import Sequence

import torch
import triton.language as tl
from torch import Tensor

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.gpu import Pointer, gpu_kernel, programs, scalars, uploaded
from fewsplat.raster.gpu.layout import CHUNK, Column, chunk, column, row, set_row, set_rows, vector
from fewsplat.raster.inputs import PACKED, Splats
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.gpu.colour import GpuColour
from fewsplat.train.gpu.links import GpuAppearance, GpuComposition
from fewsplat.train.motion.backing import MATTE, Backing
from fewsplat.train.motion.slicing import CLEAR, COLUMNS, LEAST, faded, moved, sighting, slice_backward, window
from fewsplat.train.view import View


@gpu_kernel()
def _slice(
    count: int,
    columns: tuple[Column, ...],
    time: Pointer,
    frustum: Pointer,
    wall: Pointer,
    means: Column,
    opacities: Column,
) -> None:
    (i, exists), (centres, logits, pixels, velocities, times, durations) = chunk(count), columns
    elapsed = tl.load(time) - row(times, 0, i, exists)
    log_presence = window(elapsed, row(durations, 0, i, exists))[0]
    shown = exists & (log_presence > LEAST)
    mean = moved(vector(centres, i, shown), vector(velocities, i, shown), row(pixels, 0, i, shown), elapsed)
    place, z = sighting(mean, scalars(frustum, PACKED))
    shown &= z < tl.load(wall + place, shown, 0.0)
    set_row(opacities, 0, i, exists, tl.where(shown, faded(row(logits, 0, i, shown), log_presence), CLEAR))
    set_rows(means, i, exists, shown, mean)


@gpu_kernel()
def _slice_backward(
    count: int,
    columns: tuple[Column, ...],
    time: Pointer,
    seen: Pointer,
    d_means: Column,
    d_faded: Column,
    d_stored: tuple[Column, ...],  # of the logits, velocities, times and durations
) -> None:
    (i, exists), (_, logits, pixels, velocities, times, durations) = chunk(count), columns
    shown = tl.load(seen + i, exists, 0) > 0
    d_logit, d_velocity, d_time, d_duration = slice_backward(
        row(logits, 0, i, shown),
        vector(velocities, i, shown),
        row(pixels, 0, i, shown),
        tl.load(time) - row(times, 0, i, shown),
        row(durations, 0, i, shown),
        row(d_faded, 0, i, shown),
        vector(d_means, i, shown),
    )
    set_row(d_stored[0], 0, i, shown, d_logit)
    set_rows(d_stored[1], i, shown, shown, d_velocity)
    set_row(d_stored[2], 0, i, shown, d_time)
    set_row(d_stored[3], 0, i, shown, d_duration)


class GpuMoving(GpuAppearance):
    def __init__(self, walls: Sequence[Array]) -> None:
        self._walls, self._colour = walls, GpuColour(0)

    def arrays(self, view: View) -> dict[str, Array]:
        return {"wall": self._walls[view.photo]}

    def forward(self, table: Card, order: Order, frustum: Tensor) -> Splats:
        self._inputs = table.count, tuple(column(table[name]) for name in COLUMNS), order.time
        means, opacities = (torch.empty_like(table[name]) for name in COLUMNS[:2])
        outputs = column(means), column(opacities)
        _slice(programs(table.count, CHUNK), *self._inputs, frustum, order.arrays["wall"], *outputs)
        return self._colour.forward(table, order, frustum)._replace(means=means, opacities=opacities)

    def backward(self, table: Card, order: Order, d_splats: Splats, seen: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        gradients, d_centre = self._colour.backward(table, order, d_splats, seen)
        own = {name: torch.empty_like(table[name]) for name in ("opacities", *COLUMNS[3:])}
        columns = column(d_splats.means), column(d_splats.opacities), tuple(map(column, own.values()))
        _slice_backward(programs(table.count, CHUNK), *self._inputs, seen, *columns)
        return gradients | own, d_centre


class GpuBacking(GpuComposition):
    def __init__(self, backing: Backing) -> None:
        self._backing, self._gains = backing, uploaded(backing.gains[:, :, None, None])

    def arrays(self, view: View) -> dict[str, Array]:
        return {"behind": self._backing.behind[view.photo], "matte": self._backing.mattes[view]}

    def forward(self, image: Tensor, order: Order) -> Tensor:
        self._gain = self._gains[order.photo][0]
        return torch.addcmul(self._gain * image[:3], order.arrays["behind"], 1 - image[-1])

    def backward(self, order: Order, d_image: Tensor) -> None:
        d_clear = (d_image[:3] * order.arrays["behind"]).sum(0)
        torch.neg(d_clear.addcmul_(order.arrays["matte"], order.colour_weight, value=3 * MATTE), out=d_image[-1])
        d_image[:3] *= self._gain
