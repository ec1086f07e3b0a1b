"""Where the photos show that nothing can be."""

from collections.abc import Sequence

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.compiler import kernel


def is_cut_out(photo: Photo) -> bool:
    """Whether the mask leaves an object and hides its surroundings, rather than hiding something in front of them."""
    if photo.mask is None:
        return False
    rim = np.concatenate([photo.mask[0], photo.mask[-1], photo.mask[:, 0], photo.mask[:, -1]])
    return bool(rim.mean() < 0.5 and photo.mask.mean() < 0.8)


class FreeSpace:
    """For each camera, a map at any resolution of the depth up to which space is empty."""

    def __init__(self, cameras: Sequence[Camera], limits: Sequence[Array]) -> None:
        cameras = [c.resized(*limit.shape[::-1]) for c, limit in zip(cameras, limits, strict=True)]
        self._matrices = np.array([c.intrinsics @ c.cam_from_world[:3] for c in cameras], np.float32).reshape(-1, 3, 4)
        self._shapes = np.array([limit.shape for limit in limits], np.int32).reshape(-1, 2)
        self._limits = np.concatenate([np.zeros(0, np.float32), *limits], axis=None)
        self._starts = np.cumsum([0, *(limit.size for limit in limits)])

    def holds(self, points: Array) -> Array:
        """Which of the (N, 3) points some camera sees through."""
        free = np.zeros(len(points), bool)
        _see_through(
            self._matrices, self._shapes, self._starts, self._limits, points.astype(np.float32, order="C"), free
        )
        return free


@kernel
def _see_through(matrices: Array, shapes: Array, starts: Array, limits: Array, points: Array, free: Array) -> None:
    """A kernel, since with hundreds of photos and few points numpy would spend its time on calls."""
    for view in range(len(matrices)):
        m, height, width = matrices[view], shapes[view, 0], shapes[view, 1]
        for i in range(len(points)):
            a, b, c = points[i, 0], points[i, 1], points[i, 2]
            x = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
            y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
            z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
            if 0 < x < width * z and 0 < y < height * z:
                row, column = min(int(y / z), height - 1), min(int(x / z), width - 1)
                free[i] |= z < limits[starts[view] + row * width + column]
