"""Adam on one graph."""

from typing import Any

import numpy as np

from fewsplat.depth.refine.energy import gradient, store_vector, sums_by_view
from fewsplat.depth.refine.graph import Graph
from fewsplat.depth.refine.nearest import vector_at
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, maximum, total
from fewsplat.kernels.memory import load, pointer, store, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import dot, plus, scaled

_BETA1, _BETA2 = 0.8, 0.99
_FLOOR = 1e-2  # a gradient this small is at rest. It also keeps the moments out of the slow denormal range


def descend(graph: Graph, state: Array, centres: Array, steps: int, rate: float) -> None:
    """Move `state` in place. The rate falls to 0, since Adam circles an L1 minimum at its step size."""
    d_state, first, second = zeros((3, *state.shape))
    live = graph.pace > 0
    counts = np.maximum(sums_by_view(graph, live.sum(axis=1, keepdims=True)), 1)
    sums = np.ascontiguousarray((state[:3] * live).sum(axis=2).T)
    frames = np.column_stack([centres, centres, np.ones(len(centres))]).astype(np.float32)
    scale_first = scale_second = np.zeros(len(centres))
    for step in range(1, steps + 1):
        frames[:, 3:6] = sums_by_view(graph, sums) / counts
        d_frames = gradient(graph, state, frames, d_state) / counts
        decay = (1 - (step - 1) / steps) ** 2 * (1 - _BETA2**step) ** 0.5 / (1 - _BETA1**step)
        run(_update, len(sums), graph, state, d_state, d_frames, first, second, decay * rate, sums)
        scale_first, scale_second = _moments(scale_first, scale_second, d_frames[:, 3])
        frames[:, 6] -= decay * rate * scale_first / np.sqrt(scale_second)


@inline
def _moments(first: Lanes, second: Lanes, d: Lanes) -> tuple[Lanes, Lanes]:
    return _BETA1 * first + (1 - _BETA1) * d, _BETA2 * second + (1 - _BETA2) * (d * d + _FLOOR**2)


@kernel
def _update(
    queue: Array, graph: Any, state: Array, d_state: Array, d_means: Array, first: Array, second: Array,
    rate: float, sums: Array,
) -> None:  # fmt: skip
    """One step. `d_means` is each point's share of the gradient of its view's mean; `sums` gets row sums."""
    stride, area = state.shape[2], state.shape[1] * state.shape[2]
    normals = pointer(state, 3 * area)
    for row in jobs(queue):
        along = floats(0), floats(0), floats(0)
        for at in range(row * stride, (row + 1) * stride, LANES):
            pace = load(graph.pace, at)
            live = floats(pace > 0)
            for plane in range(6):
                i = plane * area + at
                d = load(d_state, i) + (d_means[graph.views[row], plane] if plane < 3 else 0.0)
                mean, square = _moments(load(first, i), load(second, i), d)
                store(first, i, mean)
                store(second, i, square)
                store(state, i, load(state, i) - (pace if plane < 3 else live) * rate * mean / square.sqrt())
            normal = vector_at(normals, area, at)
            store_vector(normals, area, at, scaled(1.0 / maximum(dot(normal, normal), 1e-12).sqrt(), normal))
            along = plus(along, scaled(live, vector_at(state, area, at)))
        for axis in range(3):
            sums[row, axis] = total(along[axis])
