"""A run of training steps on the card, during which the host only launches.

The lists of tiles get a fixed amount of room, as nobody may wait for their true length. Steps go in batches, and the
host looks once after each: if a view needed more, the batch is undone and taken again with enough.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.device import interpreted, torch_device
from fewsplat.kernels.gpu import uploaded
from fewsplat.raster.gpu.rasteriser import Rasteriser
from fewsplat.train.gpu.adam import count_step, update_columns
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.gpu.losses import colour_loss, depth_loss
from fewsplat.train.gpu.poses import GpuPoses
from fewsplat.train.links import Appearance, Composition
from fewsplat.train.poses import Poses
from fewsplat.train.table import Table
from fewsplat.train.view import View

BATCH = 32
SPARE = 1.2  # the room kept, over the most that a view has needed


class _Step(NamedTuple):
    view: View
    rates: tuple[str, ...]
    numbers: list[float]  # the photo, the time, three of noise, two weights, and the rates


class GpuSteps:
    def __init__(
        self, table: Table, appearance: Appearance, composition: Composition, poses: Poses, losses: list[float]
    ) -> None:
        self._card = card = Card(table)
        self._appearance, self._composition = appearance.gpu(card), composition.gpu(card)
        self._poses, self._rasteriser = GpuPoses(card, poses), Rasteriser()
        self._losses, self._queued = losses, list[_Step]()
        self._uploads: dict[int, tuple[Array, Tensor]] = {}
        self._orders: dict[object, tuple[Tensor, Order]] = {}
        self._graphs: dict[object, Callable[[], None] | None] = {}
        self._pool: Any = None
        self._room: int | None = None
        self._loss = torch.zeros(1, dtype=torch.float32, device=torch_device())
        self._needed = torch.zeros((), dtype=torch.int64, device=torch_device())

    def queue(self, view: View, rates: dict[str, float], depth_weight: float, noise: Array) -> None:
        """Its loss stands as NaN until the step has been taken."""
        weights = 1 / (3 * view.kept), depth_weight / max(view.verified, 1)
        self._queued.append(_Step(view, tuple(rates), [view.photo, view.time, *noise, *weights, *rates.values()]))
        self._losses.append(np.nan)
        if len(self._queued) == BATCH:
            self._take_batch()

    def finish(self) -> None:
        """Take the steps still queued, and bring everything back to the host."""
        if self._queued:
            self._take_batch()
        self._card.write_back()

    def _take_batch(self) -> None:
        numbers = uploaded(np.array([step.numbers for step in self._queued], np.float32))
        losses = numbers.new_empty(len(numbers), 1)
        self._card.mark()
        while True:
            self._needed.zero_()
            for step, row, loss in zip(self._queued, numbers, losses, strict=True):
                self._launch(step, row)
                loss.copy_(self._loss)
            needed, room = int(self._needed), self._room or 0
            if not room / SPARE**2 <= needed <= room:
                self._room, self._graphs, self._pool = int(SPARE * needed), {}, None
            if needed <= room:
                break
            self._card.rewind()
        self._losses[-len(losses) :] = losses[:, 0].tolist()
        self._queued.clear()

    def _launch(self, step: _Step, numbers: Tensor) -> None:
        view, size = step.view, (step.view.camera.width, step.view.camera.height)
        arrays = {"colour": view.colour, "depth": view.depth}
        arrays |= self._appearance.arrays(view) | self._composition.arrays(view)
        tensors = {name: self._uploaded(array) for name, array in arrays.items()}
        kind = size, *(tensor.shape for tensor in tensors.values())
        if kind not in self._orders:
            row = torch.empty_like(numbers)
            photo, (_, time, noise, *rest) = row.new_empty(1, dtype=torch.int64), row.split_with_sizes(_sizes(step))
            places = {name: torch.empty_like(tensor) for name, tensor in tensors.items()}
            rates = dict(zip(step.rates, rest[2:], strict=True))
            self._orders[kind] = row, Order(size, photo, time, noise, rest[0], rest[1], rates, places)
        row, order = self._orders[kind]
        row.copy_(numbers)
        order.photo.copy_(numbers[:1])
        for name, tensor in tensors.items():
            order.arrays[name].copy_(tensor)

        if kind not in self._graphs:  # kernels are compiled and columns made, which a graph cannot record
            self._step(order)
            self._graphs[kind] = None
            self._room = int(SPARE * int(self._needed)) if self._room is None else self._room
        else:
            self._graphs[kind] = replay = self._graphs[kind] or self._recorded(partial(self._step, order))
            replay()

    def _uploaded(self, array: Array) -> Tensor:
        if id(array) not in self._uploads:
            self._uploads[id(array)] = array, uploaded(array)
        return self._uploads[id(array)][1]

    def _recorded(self, step: Callable[[], None]) -> Callable[[], None]:
        if interpreted():
            return step
        # Graphs can share their memory, since a step leaves nothing there for the next.
        graph, self._pool = torch.cuda.CUDAGraph(), self._pool or torch.cuda.graph_pool_handle()
        with torch.cuda.graph(graph, self._pool):
            step()
        return graph.replay

    def _step(self, order: Order) -> None:
        card, rasteriser, (height, width) = self._card, self._rasteriser, order.arrays["colour"].shape
        frustum = self._poses.frustum(order)
        splats = self._appearance.forward(card, order, frustum)
        image = rasteriser.forward(splats, card.count, frustum, (height, width), self._room)
        torch.maximum(self._needed, rasteriser.pairs, out=self._needed)

        d_image, d_pose = torch.empty_like(image), image.new_zeros(3, 4)
        colour_loss(self._composition.forward(image, order), order, d_image, self._loss.zero_())
        self._composition.backward(order, d_image)
        depth_loss(image, order, d_image, self._loss)

        d_splats = rasteriser.backward(image, d_image, d_pose)
        count_step(card, rasteriser.seen)
        gradients, d_centre = self._appearance.backward(card, order, d_splats, rasteriser.seen)
        update_columns(card, gradients, order.rates, rasteriser.seen)
        if "largest" in card.columns:
            torch.minimum(card["scales"], card["largest"], out=card["scales"])
        self._poses.update(order, frustum, d_pose, d_centre)


def _sizes(step: _Step) -> list[int]:
    return [1, 1, 3, 1, 1] + [1] * len(step.rates)
