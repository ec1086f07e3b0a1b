"""One training step: draw a view, compare it with its photo, and move everything downhill."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.cpu.rasteriser import Buffers, Rasteriser
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.train.adam import update_columns
from fewsplat.train.depth_loss import depth_loss
from fewsplat.train.links import Appearance, Composition
from fewsplat.train.photometric import Photometric
from fewsplat.train.poses import Poses
from fewsplat.train.table import Table
from fewsplat.train.view import View


class Trainer:
    """All that changes during training. It works in a world where a typical depth is 1."""

    def __init__(self, table: Table, appearance: Appearance, composition: Composition, poses: Poses, seed: int) -> None:
        self.table, self.appearance, self.composition, self.poses = table, appearance, composition, poses
        self.random = np.random.default_rng(seed)
        self.losses: list[float] = []
        self.extras: dict[str, Array] = {}  # whatever else the links change in place, for checkpoints
        self.rasteriser = Rasteriser()
        self._photometric, self._buffer = Photometric(), Buffers()

    def draw(self, view: View) -> tuple[Splats, Array]:
        """The view's Gaussians and their blended planes."""
        frustum = Frustum(self.poses.camera(view.photo))
        splats = self.appearance.forward(self.table, view, frustum)
        return splats, self.rasteriser.forward(splats, self.table.count, frustum)

    def backward(self, splats: Splats, d_image: Array) -> tuple[Splats, Array]:
        """The gradients of the last `draw`'s Gaussians and pose."""
        d_splats = Splats(*(self._buffer(name, *column.shape) for name, column in splats._asdict().items()))
        return d_splats, self.rasteriser.backward(d_image, d_splats)

    def step(self, view: View, rates: dict[str, float], depth_weight: float) -> None:
        """`rates` has a step size for each trained column, and one for "poses"."""
        splats, image = self.draw(view)
        d_image = self._buffer("d_image", *image.shape)
        loss = self._photometric(self.composition.forward(image, view, self.random), view, d_image)
        self.composition.backward(view, d_image)
        self.losses.append(loss + depth_loss(image, view, depth_weight, d_image))

        d_splats, d_pose = self.backward(splats, d_image)
        gradients, d_centre = self.appearance.backward(self.table, d_splats, self.rasteriser.seen)
        update_columns(self.table, gradients, rates, self.rasteriser.seen)
        if "largest" in self.table.columns:
            np.minimum(self.table.rows("scales"), self.table.rows("largest"), out=self.table.rows("scales"))
        self.poses.update(view.photo, d_pose, d_centre, rates["poses"])
