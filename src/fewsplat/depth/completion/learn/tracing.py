"""Which shape each ray of a camera meets first."""

import itertools
from typing import NamedTuple

import numpy as np

from fewsplat.depth.completion.learn.layouts import BALL, BOX
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import load, store
from fewsplat.kernels.vectors import dot

FAR = 1e4
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


class Shapes(NamedTuple):
    """N unit boxes, balls and upright cylinders, each stretched, turned and moved."""

    kinds: Array  # (N,) int32
    centres: Array  # (N, 3)
    halves: Array  # (N, 3)
    axes: Array  # (N, 3, 3): each row is one of the shape's axes, in the world


def trace(shapes: Shapes, camera: Camera) -> tuple[Array, Array]:
    """(H, W) depth, `FAR` where nothing is met, and the index of the shape. W is a multiple of 16."""
    kinds, centres, halves, axes = shapes
    pixels, depths = camera.project(centres[:, None] + (_CORNERS * halves[:, None]) @ axes)
    size = camera.width, camera.height
    bounds = np.concatenate([np.clip(pixels.min(1), 0, size), np.clip(pixels.max(1) + 1, 0, size)], axis=1)
    bounds[depths.min(1) <= 0] = 0, 0, *size
    bounds[depths.max(1) <= 0] = 0
    unit_from_world = axes / halves[..., None]
    rays = unit_from_world @ (camera.rotation.T @ np.linalg.inv(camera.intrinsics))
    eyes = (unit_from_world @ (camera.centre - centres)[..., None])[..., 0]
    depth, index = np.full(size[::-1], FAR, np.float32), np.zeros(size[::-1], np.int32)
    _trace(kinds, eyes.astype(np.float32), rays.astype(np.float32), bounds.astype(np.int32), depth, index)
    return depth, index


@kernel
def _trace(kinds: Array, eyes: Array, rays: Array, bounds: Array, depth: Array, index: Array) -> None:
    for i in range(len(kinds)):
        m, upright = rays[i], floats(1 if kinds[i] == BALL else 0)
        eye = floats(eyes[i, 0]), floats(eyes[i, 1]), floats(eyes[i, 2])
        for v in range(bounds[i, 1], bounds[i, 3]):
            for u in range(bounds[i, 0] // LANES * LANES, bounds[i, 2], LANES):
                x, y, at = lane_index() + (u + 0.5), v + 0.5, v * depth.shape[1] + u
                ray = (
                    x * m[0, 0] + (y * m[0, 1] + m[0, 2]),
                    x * m[1, 0] + (y * m[1, 1] + m[1, 2]),
                    x * m[2, 0] + (y * m[2, 1] + m[2, 2]),
                )
                enter, leave = floats(-FAR), floats(FAR)
                for axis in range(3):
                    first, second = (-1.0 - eye[axis]) / ray[axis], (1.0 - eye[axis]) / ray[axis]
                    enter, leave = (maximum(minimum(first, second), enter), minimum(maximum(first, second), leave))
                if kinds[i] != BOX:
                    e, r = (eye[0], eye[1] * upright, eye[2]), (ray[0], ray[1] * upright, ray[2])
                    middle = -dot(e, r) / dot(r, r)
                    closest = e[0] + middle * r[0], e[1] + middle * r[1], e[2] + middle * r[2]
                    half = (maximum((1.0 - dot(closest, closest)) / dot(r, r), 0.0)).sqrt()
                    enter, leave = maximum(middle - half, enter), minimum(middle + half, leave)
                met = (enter < leave) & (enter > 0.05) & (enter < load(depth, at))
                store(depth, at, where(met, enter, load(depth, at)))
                store(index, at, where(met, i, load(index, at)))
