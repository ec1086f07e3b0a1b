"""The graph's gradient and step on the GPU, with a thread for each node.

A program takes a block (rows, columns) of a plane, and writes its own row sums. Only the matches add atomically.
"""

from typing import Any

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from fewsplat.depth.refine.energy import Node, match_terms, moments, own_terms, stepped, unit, with_nearest, with_side
from fewsplat.depth.refine.graph import MARGIN, SIDES, Graph
from fewsplat.depth.refine.nearest import NEAREST
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.device import torch_device
from fewsplat.kernels.gpu import INTERPRETED, Block, Constant, Pointer, gpu_kernel, programs, scalars, uploaded
from fewsplat.kernels.lanes import floats
from fewsplat.kernels.vectors import Vector, plus, scaled

_SIDE_COUNT = len(SIDES)
# The interpreter's time goes by programs.
_ROWS, _COLUMNS, _EDGES = (128, 64, 1 << 14) if INTERPRETED else (1, 128, 128)


class Loops:
    """As `cpu.Loops`, on tensors. Only `put` and `fetch` wait for the device."""

    put = staticmethod(uploaded)

    def __init__(self, graph: Graph) -> None:
        height, stride = graph.pace.shape
        self._graph = Graph._make(map(uploaded, graph))
        self._members = uploaded((np.arange(graph.views.max() + 1)[:, None] == graph.views)[..., None], torch.float64)
        self._layout = height, stride, _ROWS, _COLUMNS
        self._rows = self.zeros((height, 4))

    def zeros(self, shape: tuple[int, ...]) -> Tensor:
        return torch.zeros(shape, dtype=torch.float32, device=torch_device())

    def fetch(self, tensor: Tensor) -> Array:
        return tensor.cpu().numpy()

    def by_view(self, rows: Tensor) -> Tensor:
        return (self._members * rows).sum(1)

    def gradient(self, state: Tensor, frames: Tensor, d_state: Tensor) -> Tensor:
        graph, count = self._graph, len(self._graph.strengths)
        _pixel_terms(self._programs(), graph, state, frames, d_state, self._rows, *self._layout)
        _match_terms(programs(count, _EDGES), graph, state, d_state, state.stride(0), count, _EDGES)
        return self.by_view(self._rows)

    def update(
        self, state: Tensor, d_state: Tensor, d_means: Tensor, first: Tensor, second: Tensor, rate: float, sums: Tensor
    ) -> None:
        arrays = self._graph, state, d_state, d_means.contiguous(), first, second, sums
        _update(self._programs(), *arrays, rate, *self._layout)

    def _programs(self) -> int:
        return programs(len(self._rows) - 2 * MARGIN, _ROWS)


def _rows(height: Block, rows: Constant) -> tuple[Block, Block]:
    """This program's rows, and which exist. The others repeat the last, so that no load needs a mask."""
    row = MARGIN + tl.program_id(0) * rows + tl.arange(0, rows)[:, None]
    return tl.minimum(row, height - (MARGIN + 1)), row < height - MARGIN


def _nodes(row: Block, exists: Block, left: Block, stride: Block, columns: Constant) -> tuple[Block, Block]:
    """The same for the nodes of those rows, from column `left` on."""
    column = left + tl.arange(0, columns)[None, :]
    return row * stride + tl.minimum(column, stride - 1), exists & (column < stride)


def _vector_at(place: Pointer, area: Block) -> Vector:
    return tl.load(place), tl.load(place + area), tl.load(place + 2 * area)


def _node_at(place: Pointer, area: Block) -> Node:
    return _vector_at(place, area), _vector_at(place + 3 * area, area)


def _store_vector(place: Pointer, area: Block, vector: Vector, mask: Block) -> None:
    for axis in tl.static_range(3):
        tl.store(place + axis * area, vector[axis], mask)


def _add_vector(place: Pointer, area: Block, vector: Vector, mask: Block) -> None:
    for axis in tl.static_range(3):
        tl.atomic_add(place + axis * area, vector[axis], mask, sem="relaxed")


def _store_sums(place: Pointer, parts: Any, mask: Block) -> None:
    for k in tl.static_range(len(parts)):
        tl.store(place + k, tl.sum(parts[k], 1, keep_dims=True), mask)


@gpu_kernel()
def _pixel_terms(
    graph: Any, state: Pointer, frames: Pointer, d_state: Pointer, d_frames: Pointer, height: int, stride: int,
    rows: Constant, columns: Constant,
) -> None:  # fmt: skip
    row, exists = _rows(height, rows)
    area, frame = tl.cast(height, tl.int64) * stride, scalars(frames + 7 * tl.load(graph.views + row), 7)
    zero, left = tl.full((rows, columns), 0.0, tl.float32), 0
    d_frame = (zero, zero, zero), zero
    while left < stride:
        at, inside = _nodes(row, exists, left, stride, columns)
        own, live = _node_at(state + at, area), floats(inside & (tl.load(graph.pace + at) > 0))
        given = _vector_at(graph.rays + at, area), _vector_at(graph.normals + at, area), tl.load(graph.radii + at)
        sums, d_frame = own_terms(own, live, given, frame, d_frame)
        for side in tl.static_range(_SIDE_COUNT):
            offset, weights = SIDES[side][0] * stride + SIDES[side][1], graph.sides + side * area + at
            sums = with_side(own, _node_at(state + at + offset, area), tl.load(weights), sums)
            sums = with_side(own, _node_at(state + at - offset, area), tl.load(weights - offset), sums)
        for k in tl.static_range(NEAREST):
            other = _node_at(state + tl.load(graph.nearest + k * area + at), area)
            sums = with_nearest(own, other, tl.load(graph.closeness + k * area + at), sums)
        _store_vector(d_state + at, area, sums[0], inside)
        _store_vector(d_state + 3 * area + at, area, sums[1], inside)
        left += columns
    _store_sums(d_frames + 4 * row, (d_frame[0][0], d_frame[0][1], d_frame[0][2], d_frame[1]), exists)


@gpu_kernel()
def _match_terms(graph: Any, state: Pointer, d_state: Pointer, size: int, count: int, block: Constant) -> None:
    edge, area = tl.program_id(0) * block + tl.arange(0, block), tl.cast(size, tl.int64)
    strength = tl.load(graph.strengths + edge, edge < count, 0.0)
    used = strength > 0
    near, far = tl.load(graph.ends + edge, used, 0), tl.load(graph.ends + count + edge, used, 0)
    pull, d_far, d_near = match_terms(_node_at(state + near, area), _node_at(state + far, area), strength)
    _add_vector(d_state + near, area, scaled(-1.0, pull), used)
    _add_vector(d_state + far, area, pull, used)
    _add_vector(d_state + 3 * area + far, area, d_far, used)
    _add_vector(d_state + 3 * area + near, area, d_near, used)


def _moved(arrays: Any, at: Block, inside: Block, shared: Block, rate: Block) -> Block:
    """One plane's values after the step. Loads are masked, since a repeated node is another thread's to write."""
    state, d_state, first, second = arrays
    d = tl.load(d_state + at) + shared
    mean, square = moments(tl.load(first + at, inside, 0.0), tl.load(second + at, inside, 0.0), d)
    tl.store(first + at, mean, inside)
    tl.store(second + at, square, inside)
    return stepped(tl.load(state + at, inside, 0.0), rate, mean, square)


def _moved_vector(arrays: Any, at: Block, area: Block, inside: Block, shared: Vector, rate: Block) -> Vector:
    x, y = _moved(arrays, at, inside, shared[0], rate), _moved(arrays, at + area, inside, shared[1], rate)
    return x, y, _moved(arrays, at + 2 * area, inside, shared[2], rate)


@gpu_kernel()
def _update(
    graph: Any, state: Pointer, d_state: Pointer, d_means: Pointer, first: Pointer, second: Pointer, sums: Pointer,
    rate: float, height: int, stride: int, rows: Constant, columns: Constant,
) -> None:  # fmt: skip
    row, exists = _rows(height, rows)
    area, arrays = tl.cast(height, tl.int64) * stride, (state, d_state, first, second)
    x, y, z = scalars(d_means + 4 * tl.load(graph.views + row), 3)
    zero, left = tl.full((rows, columns), 0.0, tl.float32), 0
    along = zero, zero, zero
    while left < stride:
        at, inside = _nodes(row, exists, left, stride, columns)
        pace = tl.load(graph.pace + at, inside, 0.0)
        live = floats(pace > 0)
        point = _moved_vector(arrays, at, area, inside, (floats(x), floats(y), floats(z)), pace * rate)
        normal = _moved_vector(arrays, at + 3 * area, area, inside, (zero, zero, zero), live * rate)
        _store_vector(state + at, area, point, inside)
        _store_vector(state + 3 * area + at, area, unit(normal), inside)
        along = plus(along, scaled(live, point))
        left += columns
    _store_sums(sums + 3 * row, along, exists)
