"""The cameras' corrections on the card, as in `train.poses`."""

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Pointer, gpu_kernel, scalars, set_scalars, uploaded
from fewsplat.kernels.vectors import broadcast, scaled
from fewsplat.raster import inputs as at
from fewsplat.raster.footprint import camera_rotation
from fewsplat.train.gpu.adam import GpuPhotoValues
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.poses import NOISE, Poses, anchor, corrected, corrected_backward


@gpu_kernel(warps=1)
def _aim(starts: Pointer, corrections: Pointer, photo: Pointer, frustum: Pointer) -> None:
    start, own = scalars(starts + tl.load(photo) * at.PACKED, at.PACKED), scalars(corrections + tl.load(photo) * 6, 6)
    turned, translation, centre = corrected(
        camera_rotation(start), broadcast(start, at.CENTRE), broadcast(own, 0), broadcast(own, 3)
    )
    set_scalars(frustum + at.ROTATION, turned[0] + turned[1] + turned[2])
    set_scalars(frustum + at.TRANSLATION, translation)
    set_scalars(frustum + at.CENTRE, centre)
    for k in tl.static_range(at.FOCAL, at.PACKED):
        tl.store(frustum + k, start[k])


@gpu_kernel(warps=1)
def _steer(frustum: Pointer, d_pose: Pointer, d_centre: Pointer, rate: Pointer, result: Pointer) -> None:
    """Write the correction's gradient and then its rate, both for a pixel of movement."""
    view, rows = scalars(frustum, at.PACKED), (scalars(d_pose, 4), scalars(d_pose + 4, 4), scalars(d_pose + 8, 4))
    d_turn, d_shift = corrected_backward(camera_rotation(view), broadcast(view, at.CENTRE), rows, scalars(d_centre, 3))
    pixel = 1.0 / view[at.FOCAL]
    set_scalars(result, scaled(pixel, d_turn) + scaled(pixel, d_shift))
    tl.store(result + 6, pixel * tl.load(rate))


class GpuPoses:
    def __init__(self, card: Card, poses: Poses) -> None:
        self._parameters = GpuPhotoValues(card, poses.parameters)
        self._starts = uploaded(np.array([at.Frustum(camera).packed for camera in poses.cameras]))
        self._growth = uploaded(poses.growth, torch.float32) if poses.anchored else None

    def frustum(self, order: Order) -> Tensor:
        """The corrected camera, packed."""
        frustum = self._starts.new_empty(at.PACKED)
        _aim(1, self._starts, self._parameters.values, order.photo, frustum)
        return frustum

    def update(self, order: Order, frustum: Tensor, d_pose: Tensor, d_centre: Tensor) -> None:
        result = frustum.new_empty(7)
        _steer(1, frustum, d_pose, d_centre, order.rates["poses"], result)
        self._parameters.update(order.photo, result[:6], result[6:], NOISE)
        if self._growth is not None:
            anchor(self._parameters.values, self._growth)
