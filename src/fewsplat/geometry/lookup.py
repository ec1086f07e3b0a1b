"""Reading a photo's maps at the pixels where world points fall."""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera


def sightings(camera: Camera, points: Array) -> tuple[Array, tuple[Array, Array], Array]:
    """Which of the (N, 3) points fall in the picture; their (rows, columns); and their depths."""
    matrix = camera.intrinsics @ camera.cam_from_world[:3]
    x, y, z = matrix[:, :3].astype(points.dtype) @ points.T + matrix[:, 3:].astype(points.dtype)
    inside = np.flatnonzero((x > 0) & (y > 0) & (x < camera.width * z) & (y < camera.height * z))
    z = z[inside]
    rows = np.minimum((y[inside] / z).astype(np.int32), camera.height - 1)
    return inside, (rows, np.minimum((x[inside] / z).astype(np.int32), camera.width - 1)), z


def neighbours(cameras: Sequence[Camera], index: int, count: int, unit: float) -> list[int]:
    """The other cameras most like this one in place and direction; `unit` is a typical depth."""
    poses = np.array([[*(camera.centre / unit), *camera.rotation[2]] for camera in cameras])
    order = np.argsort(np.linalg.norm(poses - poses[index], axis=1), kind="stable")
    return order[order != index][:count].tolist()
