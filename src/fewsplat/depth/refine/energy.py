"""The gradient of MoRe's energy. docs/monocular.md states the terms.

Every length in it is rounded into a parabola near 0, so that the optimiser can come to rest.
"""

from typing import Any

import numpy as np

from fewsplat.depth.refine.graph import SIDES, Graph
from fewsplat.depth.refine.nearest import NEAREST, vector_at, vectors_of
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, maximum, minimum, total
from fewsplat.kernels.memory import load, pointer, stack, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import Vector, dot, mix, plus, scaled

PLANAR, RAY, SIMILAR, NORMAL, BEND = 30.0, 50.0, 0.1, 10.0, 0.5
POINT_SOFTNESS, NORMAL_SOFTNESS = 2e-4, 2e-2


def gradient(graph: Graph, state: Array, frames: Array, d_state: Array) -> Array:
    """Fill `d_state`, and return (V, 4): the gradients of each view's mean point and scale.

    `frames` is (V, 7) float32: each view's camera centre, mean point and scale.
    """
    rows = np.zeros((len(graph.views), 4), np.float32)
    run(_pixel_terms, len(rows) - 4, graph, state, frames, d_state, rows)
    _match_terms(graph, state, d_state)
    return sums_by_view(graph, rows)


def sums_by_view(graph: Graph, rows: Array) -> Array:
    return np.stack([np.bincount(graph.views, column) for column in rows.T], axis=1)


@inline
def _minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def _d_abs(x: Lanes) -> Lanes:
    return minimum(maximum(x * (1 / POINT_SOFTNESS), -1.0), 1.0)


@inline
def _d_length(weight: Lanes, x: Vector, softness: float) -> Vector:
    return scaled(weight / maximum(dot(x, x), softness * softness).sqrt(), x)


@inline
def _edge(own: Any, other: Any, planar: Lanes, bend: Lanes, sums: Any) -> Any:
    """Adds to `sums` the gradient, at one end, of `planar (|n.step| + |m.step|) + bend |n - m|`."""
    (point, normal), (their_point, their_normal), (d_point, d_normal) = own, other, sums
    step = _minus(their_point, point)
    mine, theirs = planar * _d_abs(dot(normal, step)), planar * _d_abs(dot(their_normal, step))
    turn = _d_length(bend, _minus(normal, their_normal), NORMAL_SOFTNESS)
    return _minus(d_point, mix(mine, normal, theirs, their_normal)), plus(d_normal, mix(mine, step, 1.0, turn))


@inline
def store_vector(planes: Any, area: int, at: int, vector: Vector) -> None:
    store(planes, at, vector[0])
    store(planes, at + area, vector[1])
    store(planes, at + 2 * area, vector[2])


@kernel
def _pixel_terms(queue: Array, graph: Any, state: Array, frames: Array, d_state: Array, rows: Array) -> None:
    """The edges are symmetric, so each pixel collects its own gradient and writes nobody else's."""
    stride, area = state.shape[2], state.shape[1] * state.shape[2]
    normals = pointer(state, 3 * area)
    for job in jobs(queue):
        row = job + 2
        f = pointer(frames, graph.views[row] * frames.shape[1])
        d_mean, d_scale = (floats(0), floats(0), floats(0)), floats(0)
        for at in range(row * stride, (row + 1) * stride, LANES):
            live = floats(load(graph.pace, at) > 0)
            point, normal = own = vector_at(state, area, at), vector_at(normals, area, at)

            ray, seen = vector_at(graph.rays, area, at), _minus(point, (f[0], f[1], f[2]))
            astray = _d_length(live * RAY, mix(1.0, seen, -dot(seen, ray), ray), POINT_SOFTNESS)
            spoke, given = _minus(point, (f[3], f[4], f[5])), load(graph.radii, at)
            radius = maximum(dot(spoke, spoke), 1e-20).sqrt()
            stretch = live * SIMILAR * _d_abs(radius - given * f[6])
            outward = scaled(stretch / radius, spoke)
            d_mean, d_scale = _minus(d_mean, outward), d_scale - stretch * given
            turned = _minus(normal, vector_at(graph.normals, area, at))
            sums = plus(astray, outward), _d_length(live * NORMAL, turned, NORMAL_SOFTNESS)

            for side in range(len(SIDES)):
                offset = SIDES[side][0] * stride + SIDES[side][1]
                for there, owner in ((at + offset, at), (at - offset, at - offset)):
                    weight = load(graph.sides, side * area + owner) * PLANAR
                    other = vector_at(state, area, there), vector_at(normals, area, there)
                    sums = _edge(own, other, weight, weight * (2 * BEND), sums)
            for k in range(NEAREST):
                weight = load(graph.closeness, k * area + at) * (2 * PLANAR)
                if bits(weight > 0):
                    node = load(graph.nearest, k * area + at)
                    other = vectors_of(state, area, node), vectors_of(normals, area, node)
                    sums = _edge(own, other, weight, weight * BEND, sums)
            store_vector(d_state, area, at, sums[0])
            store_vector(d_state, area, 3 * area + at, sums[1])
        for axis in range(3):
            rows[row, axis] = total(d_mean[axis])
        rows[row, 3] = total(d_scale)


@kernel
def _match_terms(graph: Any, state: Array, d_state: Array) -> None:
    area, count = state.shape[1] * state.shape[2], len(graph.strengths)
    normals, out, parts = pointer(state, 3 * area), pointer(d_state, 0), stack(np.float32, 144)
    for at in range(0, count, LANES):
        i, j, weight = load(graph.ends, at), load(graph.ends, count + at), load(graph.strengths, at) * PLANAR
        step, normal = (_minus(vectors_of(state, area, j), vectors_of(state, area, i)), vectors_of(normals, area, i))
        pull = weight * _d_abs(dot(normal, step))
        turn = _d_length(weight * BEND, _minus(vectors_of(normals, area, j), normal), NORMAL_SOFTNESS)
        store_vector(parts, LANES, 0, scaled(pull, normal))
        store_vector(parts, LANES, 3 * LANES, turn)
        store_vector(parts, LANES, 6 * LANES, mix(pull, step, -1.0, turn))
        for lane in range(LANES):
            for axis in range(3):
                near, far = axis * area + graph.ends[0, at + lane], axis * area + graph.ends[1, at + lane]
                out[near] -= parts[axis * LANES + lane]
                out[far] += parts[axis * LANES + lane]
                out[far + 3 * area] += parts[(3 + axis) * LANES + lane]
                out[near + 3 * area] += parts[(6 + axis) * LANES + lane]
