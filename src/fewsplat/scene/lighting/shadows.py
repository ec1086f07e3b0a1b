"""Shadow maps: the depth of the Gaussians as the sun sees them."""

from collections.abc import Callable, Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, look_at
from fewsplat.kernels import device
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import floats
from fewsplat.kernels.memory import gather, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import chunk_range, set_row, vector
from fewsplat.raster.cpu.rasteriser import Rasteriser, chunks
from fewsplat.raster.inputs import Frustum, Splats, as_column
from fewsplat.scene.lighting.formulas import blocked, texels

SIZE = 384  # of a map's sides
BIAS = 0.013  # of the scene's unit: stereo leaves surfaces about this rough, and they must not shade themselves
_DISTANCE = 200  # of the sun, in units; its rays are then parallel to a fraction of a degree

Sun = tuple[Frustum, Array]
"""The camera that draws a map, and the values by which `texels` reads it."""


@kernel
def _look_up(queue: Array, points: Array, normals: Array, lookup: Array, planes: Array, visibility: Array) -> None:
    size = planes.shape[1]
    for job in jobs(queue):
        for i in chunk_range(job, points.shape[1]):
            (at, weights, z), light = texels(vector(points, i), vector(normals, i), lookup, size), floats(1.0)
            for k in range(4):
                depth, alpha = gather(planes, at[k] + size * size), gather(planes, at[k] + 2 * size * size)
                light -= weights[k] * blocked(z, depth, alpha, lookup)
            set_row(visibility, 0, i, light)


class _Maps:
    def __init__(self, splats: Splats, count: int) -> None:
        self._splats, self._count, self._rasteriser = splats, count, Rasteriser()

    def __call__(self, suns: Sequence[Sun], points: Array, normals: Array) -> Array:
        visibility = zeros((len(suns), 1, points.shape[1]))
        for (frustum, lookup), line in zip(suns, visibility, strict=True):
            planes = self._rasteriser.forward(self._splats, self._count, frustum)
            run(_look_up, chunks(points.shape[1]), points, normals, lookup, planes, line)
        return visibility[:, 0]


class Shadows:
    """Casts the shadows of the first `count` Gaussians, on the current device.

    A rough search for the sun makes do with `most` of them, enlarged. Their shadows are too wide by a few degrees.
    """

    def __init__(self, splats: Splats, count: int, unit: float = 1.0, most: int | None = None) -> None:
        every = 1 + count // most if most else 1
        means, quats, scales, opacities = (as_column(part[:, :count:every].T) for part in splats[:4])
        scales += np.float32(0.5 * np.log(every))
        casters, count = Splats(means, quats, scales, opacities + 1, zeros(opacities.shape)), -(-count // every)
        self._unit, self._size = unit, SIZE * 2 // 3 if most else SIZE
        self._sample = means[:, : count : count // 2000 + 1].T.astype(np.float64)
        self._middle = np.median(self._sample, axis=0)
        self._maps: Callable[[Sequence[Sun], Array, Array], Array] = _Maps(casters, count)
        if device.current() == "cuda":
            from fewsplat.scene.lighting.gpu import GpuMaps

            self._maps = GpuMaps(casters, count)

    def __call__(self, directions: Array, points: Array, normals: Array) -> Array:
        """(..., M): how much of a sun in each of (..., 3) directions reaches each point of a (3, M) column, 0 to 1."""
        visibility = self._maps(list(map(self._sun, directions.reshape(-1, 3))), points, normals)
        return visibility.reshape(*directions.shape[:-1], points.shape[1])

    def _sun(self, direction: Array) -> Sun:
        eye = self._middle + _DISTANCE * self._unit * direction
        pose = look_at(eye, self._middle, np.eye(3)[np.abs(direction).argmin()])
        seen = Camera(1, 1, 1, 1, 0, 0, pose).project(self._sample)[0]
        low, high = np.quantile(seen, (0.005, 0.995), axis=0)
        focal = 0.9 * self._size / np.maximum(high - low, 1e-6)
        cx, cy = self._size / 2 - focal * (low + high) / 2
        camera = Camera(self._size, self._size, focal[0], focal[1], cx, cy, pose)
        lookup = np.append(camera.intrinsics @ pose[:3], self._unit * max(BIAS, _DISTANCE / focal.min()))
        return Frustum(camera, self._unit, np.inf, 0.1), lookup.astype(np.float32)
