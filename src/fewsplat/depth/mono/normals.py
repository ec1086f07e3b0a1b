"""Normals of a depth map."""

import numpy as np

from fewsplat.depth.mono.spread import changes, spread
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

_JUMP = 0.03
_REACH = 3.0  # pixels; it irons out the steps of a map that was stored in 8 bits


def normals_of(depth: Array, camera: Camera) -> Array:
    """(H, W, 3) float32, from the slopes of inverse depth, in which a plane is linear. NaN is unknown."""
    inverse = 1 / depth
    relief = changes(np.log(depth), _JUMP / 2)
    down, right = (
        spread(slope, np.abs(slope) < _JUMP * inverse, _REACH, relief, doubt=1e-4)
        for slope in map(np.asarray, np.gradient(inverse))
    )
    x, y = np.moveaxis(camera.pixel_centres() - (camera.cx, camera.cy), -1, 0)
    normal = -np.stack([right * camera.fx, down * camera.fy, np.nan_to_num(inverse, nan=1) - right * x - down * y], -1)
    return (normal / np.linalg.norm(normal, axis=-1, keepdims=True)).astype(np.float32)
