"""Adam on one graph."""

from typing import Any

import numpy as np

from fewsplat.depth.refine import cpu
from fewsplat.depth.refine.energy import BETA1, BETA2, moments
from fewsplat.depth.refine.graph import Graph
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.device import current

_MEAN, _SCALE = np.s_[:, 3:6], np.s_[:, 6]  # in the views' frames, after each camera's centre


def loops(graph: Graph) -> Any:
    """The graph's loops on the current device. They take that device's arrays, which their `put` makes."""
    if current() == "cuda":
        from fewsplat.depth.refine import gpu

        return gpu.Loops(graph)
    return cpu.Loops(graph)


def descend(graph: Graph, state: Array, centres: Array, steps: int, rate: float) -> Array:
    """The state after `steps`. The rate falls to 0, since Adam circles an L1 minimum at its step size."""
    on, live = loops(graph), graph.pace > 0
    counts = on.put(np.maximum(np.bincount(graph.views, live.sum(axis=1)), 1)[:, None])
    sums = on.put((state[:3] * live).sum(axis=2).T)
    frames = on.put(np.column_stack([centres, centres, np.ones(len(centres))]).astype(np.float32))
    scale_first = scale_second = on.put(np.zeros(len(centres)))
    moved, (d_state, first, second) = on.put(state), on.zeros((3, *state.shape))
    for step in range(1, steps + 1):
        frames[_MEAN] = on.by_view(sums) / counts
        d_frames = on.gradient(moved, frames, d_state) / counts
        decay = (1 - (step - 1) / steps) ** 2 * (1 - BETA2**step) ** 0.5 / (1 - BETA1**step)
        on.update(moved, d_state, d_frames, first, second, decay * rate, sums)
        scale_first, scale_second = moments(scale_first, scale_second, d_frames[:, 3])
        frames[_SCALE] -= decay * rate * scale_first / scale_second**0.5
    return on.fetch(moved)
