"""Spatial propagation in a CxC window, as in DepthPrompting (Park et al., 2024)."""

import math

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import load, store


def propagate(start: Array, affinities: Array, steps: int) -> Array:
    """Repeat D(x) = A(x, x) start(x) + the sum over x's neighbours y of A(x, y) D(y), from D = start.

    `start` is (H, W) with W a multiple of 16, and `affinities` (C * C, H, W), by rows of the window.
    The border is repeated outwards.
    """
    radius = math.isqrt(len(affinities)) // 2
    start, affinities = np.ascontiguousarray(start, np.float32), np.ascontiguousarray(affinities, np.float32)
    depth = start.copy()
    _propagate(start, affinities, steps, radius, np.pad(start, radius), depth)
    return depth


@kernel
def _propagate(start: Array, affinities: Array, steps: int, radius: int, framed: Array, depth: Array) -> None:
    (height, width), stride, window = start.shape, framed.shape[1], 2 * radius + 1
    for _ in range(steps):
        for v in range(height + 2 * radius):
            for u in range(stride):
                framed[v, u] = depth[min(max(v - radius, 0), height - 1), min(max(u - radius, 0), width - 1)]
        for v in range(height):
            for u in range(0, width, LANES):
                at = v * width + u
                total = load(affinities, radius * (window + 1) * start.size + at) * load(start, at)
                for row in range(window):
                    for column in range(window):
                        if row != radius or column != radius:
                            affinity = load(affinities, (row * window + column) * start.size + at)
                            total += affinity * load(framed, (v + row) * stride + u + column)
                store(depth, at, total)
