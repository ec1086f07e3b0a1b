"""The graph's gradient and step on the CPU, a row in each job."""

from typing import Any

import numpy as np

from fewsplat.depth.refine.energy import Node, match_terms, moments, own_terms, stepped, unit, with_nearest, with_side
from fewsplat.depth.refine.graph import MARGIN, SIDES, Graph
from fewsplat.depth.refine.nearest import NEAREST, vector_at, vectors_of
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, total
from fewsplat.kernels.memory import load, pointer, stack, store, zeros
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import Vector, plus, scaled

_TERM_FLOATS = 3 * 3 * LANES  # the three vectors of `match_terms`


class Loops:
    """What `descend` asks of a device. `gpu.Loops` has the same methods."""

    zeros = staticmethod(zeros)
    fetch = staticmethod(np.asarray)

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def put(self, array: Array) -> Array:
        copy = zeros(array.shape, array.dtype)
        copy[:] = array
        return copy

    def by_view(self, rows: Array) -> Array:
        """(V, K) float64: the sums of values (rows, K)."""
        return np.stack([np.bincount(self._graph.views, column) for column in rows.T], axis=1)

    def gradient(self, state: Array, frames: Array, d_state: Array) -> Array:
        """Fill `d_state`, and return (V, 4): the gradients of each view's mean point and scale.

        `frames` is (V, 7) float32: each view's camera centre, mean point and scale.
        """
        rows = np.zeros((state.shape[1], 4), np.float32)
        run(_pixel_terms, len(rows) - 2 * MARGIN, self._graph, state, frames, d_state, rows)
        _match_terms(self._graph, state, d_state)
        return self.by_view(rows)

    def update(
        self, state: Array, d_state: Array, d_means: Array, first: Array, second: Array, rate: float, sums: Array
    ) -> None:
        """One step. `d_means` is each point's share of the gradient of its view's mean; `sums` gets row sums."""
        run(_update, len(sums), self._graph, state, d_state, d_means, first, second, rate, sums)


@inline
def _node_at(state: Array, area: int, at: int) -> Node:
    return vector_at(state, area, at), vector_at(state, area, 3 * area + at)


@inline
def _nodes_of(state: Array, area: int, nodes: Lanes) -> Node:
    return vectors_of(state, area, nodes), vectors_of(pointer(state, 3 * area), area, nodes)


@inline
def _store_vector(planes: Any, area: int, at: int, vector: Vector) -> None:
    store(planes, at, vector[0])
    store(planes, at + area, vector[1])
    store(planes, at + 2 * area, vector[2])


@kernel
def _pixel_terms(queue: Array, graph: Any, state: Array, frames: Array, d_state: Array, rows: Array) -> None:
    """The edges are symmetric, so each pixel collects its own gradient and writes nobody else's."""
    stride, area = state.shape[2], state.shape[1] * state.shape[2]
    for job in jobs(queue):
        row = job + MARGIN
        frame = pointer(frames, graph.views[row] * frames.shape[1])
        d_frame = (floats(0), floats(0), floats(0)), floats(0)
        for at in range(row * stride, (row + 1) * stride, LANES):
            own, live = _node_at(state, area, at), floats(load(graph.pace, at) > 0)
            given = vector_at(graph.rays, area, at), vector_at(graph.normals, area, at), load(graph.radii, at)
            sums, d_frame = own_terms(own, live, given, frame, d_frame)
            for side in range(len(SIDES)):
                offset = SIDES[side][0] * stride + SIDES[side][1]
                for there, owner in ((at + offset, at), (at - offset, at - offset)):
                    sums = with_side(own, _node_at(state, area, there), load(graph.sides, side * area + owner), sums)
            for k in range(NEAREST):
                weight = load(graph.closeness, k * area + at)
                if bits(weight > 0):
                    sums = with_nearest(own, _nodes_of(state, area, load(graph.nearest, k * area + at)), weight, sums)
            _store_vector(d_state, area, at, sums[0])
            _store_vector(d_state, area, 3 * area + at, sums[1])
        for axis in range(3):
            rows[row, axis] = total(d_frame[0][axis])
        rows[row, 3] = total(d_frame[1])


@kernel
def _match_terms(graph: Any, state: Array, d_state: Array) -> None:
    area, count = state.shape[1] * state.shape[2], len(graph.strengths)
    out, parts = pointer(d_state, 0), stack(np.float32, _TERM_FLOATS)
    for at in range(0, count, LANES):
        i, j = load(graph.ends, at), load(graph.ends, count + at)
        terms = match_terms(_nodes_of(state, area, i), _nodes_of(state, area, j), load(graph.strengths, at))
        for k in range(3):
            _store_vector(parts, LANES, 3 * LANES * k, terms[k])
        for lane in range(LANES):
            for axis in range(3):
                near, far = axis * area + graph.ends[0, at + lane], axis * area + graph.ends[1, at + lane]
                out[near] -= parts[axis * LANES + lane]
                out[far] += parts[axis * LANES + lane]
                out[far + 3 * area] += parts[(3 + axis) * LANES + lane]
                out[near + 3 * area] += parts[(6 + axis) * LANES + lane]


@kernel
def _update(
    queue: Array, graph: Any, state: Array, d_state: Array, d_means: Array, first: Array, second: Array,
    rate: float, sums: Array,
) -> None:  # fmt: skip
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
                mean, square = moments(load(first, i), load(second, i), d)
                store(first, i, mean)
                store(second, i, square)
                store(state, i, stepped(load(state, i), (pace if plane < 3 else live) * rate, mean, square))
            _store_vector(normals, area, at, unit(vector_at(normals, area, at)))
            along = plus(along, scaled(live, vector_at(state, area, at)))
        for axis in range(3):
            sums[row, axis] = total(along[axis])
