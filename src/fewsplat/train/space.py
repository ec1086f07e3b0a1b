"""Where the photos show that nothing can be."""

from collections.abc import Sequence

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings


def is_cut_out(photo: Photo) -> bool:
    """Whether the mask leaves an object and hides its surroundings, rather than hiding something in front of them."""
    if photo.mask is None:
        return False
    rim = np.concatenate([photo.mask[0], photo.mask[-1], photo.mask[:, 0], photo.mask[:, -1]])
    return bool(rim.mean() < 0.5 and photo.mask.mean() < 0.8)


class FreeSpace:
    """For each camera, a map at any resolution of the depth up to which space is empty."""

    def __init__(self, cameras: Sequence[Camera], limits: Sequence[Array]) -> None:
        self._views = [(c.resized(*limit.shape[::-1]), limit) for c, limit in zip(cameras, limits, strict=True)]

    def holds(self, points: Array) -> Array:
        """Which of the (N, 3) points some camera sees through."""
        free, points = np.zeros(len(points), bool), points.astype(np.float32)
        for camera, limit in self._views:
            inside, at, depth = sightings(camera, points)
            free[inside[depth < limit[at]]] = True
        return free
