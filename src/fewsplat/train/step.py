"""One training step: draw a view, compare it with its photo, and move everything downhill."""

from typing import TYPE_CHECKING

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels import device
from fewsplat.raster.cpu.rasteriser import Buffers, Rasteriser
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.train.adam import update_columns
from fewsplat.train.depth_loss import depth_loss
from fewsplat.train.links import Appearance, Composition
from fewsplat.train.photometric import Photometric
from fewsplat.train.poses import Poses
from fewsplat.train.table import Table
from fewsplat.train.view import View

if TYPE_CHECKING:
    from fewsplat.train.gpu.steps import GpuSteps


class Trainer:
    """All that changes during training. It works in a world where a typical depth is 1.

    On the GPU, steps are queued and change a copy on the card. `settle` brings the outcome back, and asking for the
    table settles, so the work between runs of steps is the same on both devices.
    """

    def __init__(self, table: Table, appearance: Appearance, composition: Composition, poses: Poses, seed: int) -> None:
        self._table, self.appearance, self.composition, self.poses = table, appearance, composition, poses
        self.random = np.random.default_rng(seed)
        self.losses: list[float] = []
        self.extras: dict[str, Array] = {}  # whatever else the links change in place, for checkpoints
        self.rasteriser = Rasteriser()
        self._photometric, self._buffer = Photometric(), Buffers()
        self._gpu: GpuSteps | None = None

    @property
    def table(self) -> Table:
        self.settle()
        return self._table

    @table.setter
    def table(self, table: Table) -> None:
        self.settle()
        self._table = table

    def settle(self) -> None:
        """Make the table, the poses, the links' parameters and the losses those after the last step."""
        steps, self._gpu = self._gpu, None
        if steps:
            steps.finish()

    def draw(self, view: View) -> tuple[Splats, Array]:
        """The view's Gaussians and their blended planes."""
        table, frustum = self.table, Frustum(self.poses.camera(view.photo))
        splats = self.appearance.forward(table, view, frustum)
        return splats, self.rasteriser.forward(splats, table.count, frustum)

    def backward(self, splats: Splats, d_image: Array) -> tuple[Splats, Array]:
        """The gradients of the last `draw`'s Gaussians and pose."""
        d_splats = Splats(*(self._buffer(name, *column.shape) for name, column in splats._asdict().items()))
        return d_splats, self.rasteriser.backward(d_image, d_splats)

    def step(self, view: View, rates: dict[str, float], depth_weight: float) -> None:
        """`rates` has a step size for each trained column, and one for "poses"."""
        if device.current() == "cuda":
            from fewsplat.train.gpu.steps import GpuSteps

            self._gpu = self._gpu or GpuSteps(self._table, self.appearance, self.composition, self.poses, self.losses)
            self._gpu.queue(view, rates, depth_weight, self.random.random(3, np.float32))
            return
        splats, image = self.draw(view)
        d_image = self._buffer("d_image", *image.shape)
        loss = self._photometric(self.composition.forward(image, view, self.random), view, d_image)
        self.composition.backward(view, d_image)
        self.losses.append(loss + depth_loss(image, view, depth_weight, d_image))

        d_splats, d_pose = self.backward(splats, d_image)
        gradients, d_centre = self.appearance.backward(self.table, d_splats, self.rasteriser.seen)
        update_columns(self.table, gradients, rates, self.rasteriser.seen)
        self.poses.update(view.photo, d_pose, d_centre, rates["poses"])
