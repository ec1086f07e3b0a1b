"""Each point's nearest neighbours in other views.

They are sought round the pixel that the point projects to, which takes constant time and needs no tree.
Only mutual neighbours are kept, since one-sided ones would cement a bad alignment.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, ints, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import gather, load, pointer, stack, store
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import Vector, dot, mix

NEAREST = 4
_REACH = 0.03  # of the point's depth
_LEAST_COSINE = 0.866  # between the normals: 30 degrees
COLOUR_SIGMA, _NORMAL_SIGMA = 0.07, 0.3
FAINTEST = 10  # an edge that would weigh under exp(-this) is left out
_WIDTH, _HEIGHT, _TOP = 12, 13, 14  # in a view's row of `lenses`, after its 3x4 projection
_CANDIDATES = NEAREST * LANES


def link_nearest(
    cameras: Sequence[Camera],
    partners: Sequence[Sequence[int]],
    tops: Array,
    state: Array,
    colours: Array,
    depth: Array,
    nearest: Array,
    closeness: Array,
) -> None:
    """Fill `nearest` and `closeness`. All but `tops`, each view's first row, are the graph's planes."""
    lenses = np.array(
        [
            [*(camera.intrinsics @ camera.cam_from_world[:3]).ravel(), camera.width, camera.height, top]
            for camera, top in zip(cameras, tops[:-1], strict=True)
        ],
        np.float32,
    )
    for view, camera in enumerate(cameras):
        # Neighbours can only be mutual if both views search each other.
        linked = [i for i, theirs in enumerate(partners) if view in theirs or i in partners[view]]
        run(_search, camera.height, int(tops[view]), lenses[linked], state, depth, nearest)
    run(_weigh, len(depth), state, colours, nearest, closeness)


@inline
def vector_at(planes: Any, area: int, at: int) -> Vector:
    return load(planes, at), load(planes, at + area), load(planes, at + 2 * area)


@inline
def vectors_of(planes: Any, area: int, nodes: Lanes) -> Vector:
    return (gather(planes, nodes), gather(pointer(planes, area), nodes), gather(pointer(planes, 2 * area), nodes))


@inline
def _row_times(row: Any, point: Vector) -> Lanes:
    return dot((row[0], row[1], row[2]), point) + row[3]


@kernel
def _search(queue: Array, top: int, lenses: Array, state: Array, depth: Array, nearest: Array) -> None:
    stride, area = depth.shape[1], depth.size
    least, best = stack(np.float32, _CANDIDATES), stack(np.int32, _CANDIDATES)
    for row in jobs(queue):
        for at in range((top + row) * stride, (top + row + 1) * stride, LANES):
            point, reach = vector_at(state, area, at), load(depth, at) * _REACH
            for k in range(NEAREST):
                store(least, k * LANES, reach * reach)
                store(best, k * LANES, 0)
            for index in range(len(lenses)):
                lens = pointer(lenses, index * lenses.shape[1])
                z = _row_times(pointer(lens, 8), point)
                x, y = _row_times(lens, point) / z, _row_times(pointer(lens, 4), point) / z
                seen = (reach > 0) & (z > 0) & (x > 0) & (y > 0) & (x < lens[_WIDTH]) & (y < lens[_HEIGHT])
                if not bits(seen):
                    continue
                # The four pixels whose centres surround the projection.
                column = ints(minimum(maximum(x - 0.5, 0.0), lens[_WIDTH] - 2))
                corner = ints(minimum(maximum(y - 0.5, 0.0), lens[_HEIGHT] - 2) + lens[_TOP]) * stride + column
                for tap in range(4):
                    node = corner + (tap // 2 * stride + tap % 2)
                    apart = mix(1.0, vectors_of(state, area, node), -1.0, point)
                    distance = where(seen, dot(apart, apart), 1e30)
                    for k in range(NEAREST):  # an insertion sort
                        held, holder = load(least, k * LANES), load(best, k * LANES)
                        nearer = distance < held
                        store(least, k * LANES, where(nearer, distance, held))
                        store(best, k * LANES, where(nearer, node, holder))
                        distance, node = where(nearer, held, distance), where(nearer, holder, node)
            for k in range(NEAREST):
                store(nearest, k * area + at, load(best, k * LANES))


@kernel
def _weigh(queue: Array, state: Array, colours: Array, nearest: Array, closeness: Array) -> None:
    stride, area = state.shape[2], state.shape[1] * state.shape[2]
    normals = pointer(state, 3 * area)
    for row in jobs(queue):
        for at in range(row * stride, (row + 1) * stride, LANES):
            normal, colour = vector_at(normals, area, at), vector_at(colours, area, at)
            for k in range(NEAREST):
                node = load(nearest, k * area + at)
                if not bits(node > 0):
                    continue
                mutual = floats(0)
                for back in range(NEAREST):
                    mutual += gather(pointer(nearest, back * area), node) == lane_index() + at
                cosine = dot(normal, vectors_of(normals, area, node))
                change = mix(1.0, vectors_of(colours, area, node), -1.0, colour)
                exponent = dot(change, change) / (6 * COLOUR_SIGMA**2) + (1.0 - cosine) / _NORMAL_SIGMA**2
                linked = (node > 0) & (mutual > 0) & (cosine > _LEAST_COSINE) & (exponent < FAINTEST)
                store(closeness, k * area + at, linked * (-exponent).exp())
