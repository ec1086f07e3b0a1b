"""The GPU kernels in order, with the buffers between them."""

import torch
from torch import Tensor

from fewsplat.kernels.gpu import programs
from fewsplat.raster.cpu.rasteriser import check_pairs
from fewsplat.raster.gpu.binning import LONGEST_SIDE, QUEUE, listed, ranked
from fewsplat.raster.gpu.blend import blend, blend_backward
from fewsplat.raster.gpu.layout import CHUNK, PLANES, TILE, column, record_size
from fewsplat.raster.gpu.project import project, project_backward
from fewsplat.raster.gpu.shade import Harmonics
from fewsplat.raster.inputs import Splats


class Rasteriser:
    """Draws one view at a time."""

    seen: Tensor
    """After `place`: uint8, above zero for each Gaussian that reached the image."""
    pairs: Tensor
    """After `place`: the room that the view needed."""

    def __init__(self, activated: bool = False) -> None:
        self._activated = activated

    def place(
        self,
        splats: Splats,
        count: int,
        frustum: Tensor,
        shape: tuple[int, int],
        room: int | None = None,
        facts: Tensor | None = None,
    ) -> None:
        """Project and sort. `frustum` is packed, and `facts` is filled as `project` says.

        The host waits to learn how many pairs of a Gaussian and a group of tiles there are, unless it is given the
        `room` to keep for them. The caller must then discard the picture if `pairs` turns out to be more.
        """
        if max(shape) > LONGEST_SIDE:
            raise ValueError(f"the GPU draws at most {LONGEST_SIDE} pixels a side, not {max(shape)}")
        features, rest, bands = splats.features if type(splats.features) is Harmonics else (splats.features, None, None)
        self.channels, size = len(features), record_size(len(features))
        self._shapes, self._variant = splats[:4], (self._activated, self.channels, size)
        self._inputs = tuple(map(column, self._shapes)), count, frustum
        self.records, depths = frustum.new_empty(count, size), frustum.new_empty(count)
        self.seen, areas = frustum.new_empty(count, dtype=torch.uint8), frustum.new_empty(count, dtype=torch.int32)
        colours, outputs = (
            (column(features), None if rest is None else column(rest)),
            (self.records, self.seen, areas, depths, facts),
        )
        project(programs(count, CHUNK), *self._inputs, *colours, *outputs, bands, *self._variant)

        order, ends = ranked(depths, areas)
        self._tiles, self._size = (programs(shape[1], TILE), programs(shape[0], TILE)), shape[::-1]
        queues = areas.new_empty(*self._tiles, QUEUE)
        self.pairs = ends[-1] if count else ends.sum()
        room = check_pairs(int(self.pairs) if room is None else room * (count > 0))
        self._lists = *listed(order, ends, self.records, shape, room), queues

    def paint(self, image: Tensor, alpha: Tensor) -> None:
        """Fill a (planes, pixels) image with the features, and with depth times alpha if it has one more plane."""
        blend(self._tiles, self._lists, self.records, column(image), alpha, *self._picture(image))

    def paint_backward(
        self, image: Tensor, alpha: Tensor, d_image: Tensor, d_alpha: Tensor | None, d_pose: Tensor | None
    ) -> Splats:
        """The gradients, of harmonics their colours'. That of the pose's top three rows is added to `d_pose`."""
        d_records, drawn = torch.zeros_like(self.records), (self._lists, self.records, column(image), alpha)
        padded = max(8, 1 << (len(image) - 1).bit_length())
        blend_backward(self._tiles, *drawn, column(d_image), d_alpha, d_records, *self._picture(image), padded)
        d_shapes = [torch.empty_like(part) for part in self._shapes]
        outputs = d_records, tuple(map(column, d_shapes)), d_pose
        project_backward(programs(len(d_records), CHUNK), *self._inputs, self.seen, *outputs, *self._variant)
        return Splats._make([*d_shapes, d_records[:, PLANES : PLANES + self.channels].T])

    def _picture(self, image: Tensor) -> tuple[int, ...]:
        return *self._size, len(image), self.records.shape[1]

    def forward(
        self, splats: Splats, count: int, frustum: Tensor, shape: tuple[int, int], room: int | None = None
    ) -> Tensor:
        """(C + 2, *shape) planes, as the CPU's rasteriser gives: the features, depth times alpha, and alpha."""
        self.place(splats, count, frustum, shape, room)
        image = frustum.new_empty(self.channels + 2, *shape)
        self.paint(*_parted(image))
        return image

    def backward(self, image: Tensor, d_image: Tensor, d_pose: Tensor) -> Splats:
        return self.paint_backward(*_parted(image), *_parted(d_image), d_pose)


def _parted(planes: Tensor) -> tuple[Tensor, Tensor]:
    return planes[:-1].flatten(1), planes[-1]
