"""Shadow maps on the card, as in `shadows`."""

from collections.abc import Sequence

import triton.language as tl

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.gpu import Pointer, gpu_kernel, programs, scalars, uploaded
from fewsplat.raster.gpu.layout import CHUNK, Column, chunk, column, vector
from fewsplat.raster.gpu.rasteriser import Rasteriser
from fewsplat.raster.inputs import Splats
from fewsplat.scene.lighting.formulas import LOOKUP, blocked, texels
from fewsplat.scene.lighting.shadows import Sun


@gpu_kernel()
def _look_up(
    points: Column, normals: Column, count: int, lookup: Pointer, planes: Pointer, size: int, visibility: Pointer
) -> None:
    i, exists = chunk(count)
    values = scalars(lookup, LOOKUP)
    at, weights, z = texels(vector(points, i, exists), vector(normals, i, exists), values, size)
    light = tl.full((CHUNK,), 1.0, tl.float32)
    for k in tl.static_range(4):
        depth, alpha = tl.load(planes + at[k] + size * size), tl.load(planes + at[k] + 2 * size * size)
        light -= weights[k] * blocked(z, depth, alpha, values)
    tl.store(visibility + i, light, exists)


class GpuMaps:
    def __init__(self, splats: Splats, count: int) -> None:
        self._splats, self._count, self._rasteriser = Splats._make(map(uploaded, splats)), count, Rasteriser()

    def __call__(self, suns: Sequence[Sun], points: Array, normals: Array) -> Array:
        columns, count = (column(uploaded(points)), column(uploaded(normals))), points.shape[1]
        visibility = self._splats.means.new_empty(len(suns), count)
        for (frustum, lookup), line in zip(suns, visibility, strict=True):
            size = frustum.camera.width
            planes = self._rasteriser.forward(self._splats, self._count, uploaded(frustum.packed), (size, size))
            _look_up(programs(count, CHUNK), *columns, count, uploaded(lookup), planes, size, line)
        return visibility.cpu().numpy()
