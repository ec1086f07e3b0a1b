"""What a rasteriser is given: the Gaussians of one view, and its camera as kernels read it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.memory import padded, zeros

# Where each quantity stands in `Frustum.packed`.
ROTATION, TRANSLATION, CENTRE, FOCAL, PRINCIPAL, SIZE = 0, 9, 12, 15, 17, 19
MIN_SLOPE, MAX_SLOPE, NEAR, FAR, DILATION, PACKED = 21, 23, 25, 26, 27, 28


class Splats(NamedTuple):
    """Gaussians, or their gradients, as columns: float32 (width, capacity), capacity a multiple of 16.

    On the GPU they are tensors, of any strides and capacity.
    """

    means: Any  # (3, capacity)
    quats: Any  # (4, capacity)
    scales: Any  # (3, capacity) logs, unless the rasteriser is told that they are activated
    opacities: Any  # (1, capacity) logits, likewise
    features: Any  # (C, capacity) what is blended

    def zeros_like(self) -> "Splats":
        return Splats(*(zeros(column.shape) for column in self))


def as_column(rows: Array, capacity: int | None = None) -> Array:
    """(N, ...) values as a column."""
    column = zeros((int(np.prod(rows.shape[1:])), capacity or padded(len(rows))))
    column[:, : len(rows)] = rows.reshape(len(rows), len(column)).T
    return column


class Request(NamedTuple):
    """What `rasterization` asks of a back end, besides the tensors."""

    width: int
    height: int
    near: float
    far: float
    dilation: float
    degree: int | None  # of the harmonics; None if the colours are given as they are
    depth: bool  # whether depth times alpha is a last channel


def slope_range(size: Any, principal: Any, focal: Any) -> tuple[Any, Any]:
    """The slopes between which footprints are linearised: the image and 15% each side."""
    return (-0.15 * size - principal) / focal, (1.15 * size - principal) / focal


@dataclass(frozen=True)
class Frustum:
    camera: Camera
    near: float = 0.01
    far: float = 1e10
    dilation: float = 0.3  # square pixels added to each footprint's covariance

    @property
    def slope_limits(self) -> tuple[Array, Array]:
        """The least (x/z, y/z) and the greatest."""
        c = self.camera
        return slope_range(*np.array([[c.width, c.height], [c.cx, c.cy], [c.fx, c.fy]]))

    @property
    def packed(self) -> Array:
        c = self.camera
        pose = c.rotation.ravel(), c.translation, c.centre
        lens = c.fx, c.fy, c.cx, c.cy, c.width, c.height
        rest = self.near, self.far, self.dilation
        return np.concatenate([*pose, lens, *self.slope_limits, rest], dtype=np.float32)
