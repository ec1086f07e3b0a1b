"""Shadow maps: the depth of the Gaussians as the sun sees them."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, look_at
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import Lanes, floats, ints, maximum, minimum
from fewsplat.kernels.memory import gather, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import dot, mix
from fewsplat.raster.cpu.layout import broadcast, chunk_range, set_row, vector
from fewsplat.raster.cpu.rasteriser import Rasteriser, chunks
from fewsplat.raster.inputs import Frustum, Splats, as_column

SIZE = 384  # of a map's sides
BIAS = 0.013  # of the scene's unit: stereo leaves surfaces about this rough, and they must not shade themselves
_DISTANCE = 200  # of the sun, in units; its rays are then parallel to a fraction of a degree


@inline
def _clamped(x: Lanes) -> Lanes:
    return minimum(maximum(x, 0.0), 1.0)


@kernel
def _look_up(
    queue: Array, points: Array, normals: Array, matrix: Array, planes: Array, bias: float, visibility: Array
) -> None:
    size = planes.shape[1]
    for job in jobs(queue):
        for i in chunk_range(job, points.shape[1]):
            point = mix(floats(1.0), vector(points, i), floats(bias), vector(normals, i))
            z = dot(broadcast(matrix, 8), point) + matrix[11]
            x = (dot(broadcast(matrix, 0), point) + matrix[3]) / z - 0.5
            y = (dot(broadcast(matrix, 4), point) + matrix[7]) / z - 0.5
            inside = (x >= 0.0) & (y >= 0.0) & (x < size - 1.0) & (y < size - 1.0)
            corner, shadow = ints(inside * y) * size + ints(inside * x), floats(0.0)
            x, y = x - x.floor(), y - y.floor()
            for down in range(2):
                for across in range(2):
                    at = corner + (down * size + across)
                    alpha = gather(planes, at + 2 * size * size)
                    gap = z - gather(planes, at + size * size) / maximum(alpha, 1e-6)
                    weight = (x if across else 1.0 - x) * (y if down else 1.0 - y)
                    shadow += weight * _clamped(gap / bias - 0.5) * _clamped(4.0 * alpha - 1.5)
            set_row(visibility, 0, i, 1.0 - inside * shadow)


class Shadows:
    """Casts the shadows of the first `count` Gaussians. A search for the sun makes do with `most` of them."""

    def __init__(self, splats: Splats, count: int, unit: float = 1.0, most: int | None = None) -> None:
        every = 1 + count // most if most else 1
        means, quats, scales, opacities = (as_column(part[:, :count:every].T) for part in splats[:4])
        scales += np.float32(0.5 * np.log(every))
        self._splats = Splats(means, quats, scales, opacities + np.float32(1), zeros(opacities.shape))
        self._count, self._unit, self._size = -(-count // every), unit, SIZE * 2 // 3 if most else SIZE
        self._sample = means[:, : self._count : self._count // 2000 + 1].T.astype(np.float64)
        self._middle, self._rasteriser = np.median(self._sample, axis=0), Rasteriser()

    def __call__(self, direction: Array, points: Array, normals: Array) -> Array:
        """How much of a sun in that direction reaches each point of a (3, M) column, from 0 to 1."""
        eye = self._middle + _DISTANCE * self._unit * direction
        pose = look_at(eye, self._middle, np.eye(3)[np.abs(direction).argmin()])
        seen = Camera(1, 1, 1, 1, 0, 0, pose).project(self._sample)[0]
        low, high = np.quantile(seen, (0.005, 0.995), axis=0)
        focal = 0.9 * self._size / np.maximum(high - low, 1e-6)
        cx, cy = self._size / 2 - focal * (low + high) / 2
        camera = Camera(self._size, self._size, focal[0], focal[1], cx, cy, pose)
        planes = self._rasteriser.forward(self._splats, self._count, Frustum(camera, self._unit, np.inf, 0.1))
        matrix = (camera.intrinsics @ pose[:3]).astype(np.float32).ravel()
        bias, visibility = self._unit * max(BIAS, _DISTANCE / focal.min()), zeros((1, points.shape[1]))
        run(_look_up, chunks(points.shape[1]), points, normals, matrix, planes, bias, visibility)
        return visibility[0]
