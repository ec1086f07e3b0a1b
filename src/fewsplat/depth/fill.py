"""Planes for the pixels that stereo could not match."""

from typing import Any

import numpy as np

from fewsplat.depth.stereo.level import MARGIN, Level
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel


def fill(level: Level, view: int, matched: Array, far: float) -> Array:
    planes = level.planes[view] * matched
    rgb = level.colours[view].view(np.uint8).reshape(*matched.shape, 4)
    distance = np.where(matched, 0, 1e30).astype(np.float32)
    camera = level.cameras[view]
    _spread(planes, distance, rgb, camera.width, camera.height, far)
    return planes * level.usable(view)


@kernel
def _spread(planes: Array, distance: Array, rgb: Array, width: int, height: int, far: float) -> Any:
    for turn in range(4):
        step = 1 - 2 * (turn & 1)
        for i in range(height):
            y = MARGIN + (i if step > 0 else height - 1 - i)
            for j in range(width):
                x = MARGIN + (j if step > 0 else width - 1 - j)
                if distance[y, x] == 0:
                    continue
                for du, dv in ((-step, 0), (0, -step), (-step, -step), (step, -step)):
                    d = distance[y + dv, x + du] + (2.0 if du * dv == 0 else 2.8)
                    for c in range(3):
                        d += abs(float(rgb[y, x, c]) - float(rgb[y + dv, x + du, c]))
                    if d < distance[y, x] and d < 1e29:
                        q, gu, gv = (
                            planes[0, y + dv, x + du],
                            planes[1, y + dv, x + du],
                            planes[2, y + dv, x + du],
                        )
                        distance[y, x] = d
                        planes[0, y, x] = max(q - gu * du - gv * dv, far)
                        planes[1, y, x], planes[2, y, x] = gu * 0.9, gv * 0.9
