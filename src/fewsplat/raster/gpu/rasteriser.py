"""The GPU kernels in order, with the buffers between them."""

import torch
from torch import Tensor

from fewsplat.kernels.gpu import programs
from fewsplat.raster.cpu.rasteriser import check_pairs
from fewsplat.raster.gpu.binning import listed, ranked
from fewsplat.raster.gpu.blend import blend, blend_backward
from fewsplat.raster.gpu.layout import CHUNK, TILE, column, record_size
from fewsplat.raster.gpu.project import project, project_backward
from fewsplat.raster.inputs import Splats


class Rasteriser:
    """Draws one view at a time."""

    seen: Tensor
    """After `forward`: int32, above zero for each Gaussian that reached the image."""
    pairs: Tensor
    """After `forward`: the room that the view needed."""

    def __init__(self, activated: bool = False) -> None:
        self._activated = activated

    def forward(
        self, splats: Splats, count: int, frustum: Tensor, shape: tuple[int, int], room: int | None = None
    ) -> Tensor:
        """(C + 2, *shape) planes: the features, depth times alpha, and alpha. `frustum` is packed.

        The host waits to learn how many pairs of a Gaussian and a tile there are, unless it is given the `room` to
        keep for them. The caller must then discard the result if `pairs` turns out to be more.
        """
        channels, size = len(splats.features), record_size(len(splats.features))
        self._inputs, self._variant = (tuple(map(column, splats)), count, frustum), (self._activated, channels, size)
        self.records, depths = frustum.new_empty(count, size), frustum.new_empty(count)
        boxes, self.seen = (frustum.new_empty(count, dtype=kind) for kind in (torch.int64, torch.int32))
        project(programs(count, CHUNK), *self._inputs, self.records, boxes, self.seen, depths, *self._variant)

        order, ends = ranked(depths, self.seen)
        self.pairs, tiles = ends[-1], (programs(shape[0], TILE), programs(shape[1], TILE))
        room = check_pairs(int(self.pairs) if room is None else room)
        image = frustum.new_empty(channels + 2, *shape)
        self._blended = *listed(order, ends, boxes, self.records, tiles, room), self.records, image
        self._tiles, self._picture = tiles[0] * tiles[1], (shape[1], shape[0], channels + 2, size)
        blend(self._tiles, *self._blended, *self._picture)
        return image

    def backward(self, d_image: Tensor, d_splats: Splats, pose: bool = True) -> Tensor | None:
        """Write the last `forward`'s gradients, and return that of the pose's top three rows if it is wanted."""
        d_records, d_pose = torch.zeros_like(self.records), self.records.new_zeros(3, 4) if pose else None
        blend_backward(self._tiles, *self._blended, d_image.contiguous(), d_records, *self._picture)
        outputs = d_records, tuple(map(column, d_splats)), d_pose
        project_backward(programs(len(d_records), CHUNK), *self._inputs, self.seen, *outputs, *self._variant)
        return d_pose
