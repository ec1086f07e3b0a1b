"""Which photos each photo is matched against, and over which depths."""

from collections.abc import Sequence

import numpy as np

from fewsplat.depth.stereo.level import warp
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera


def candidates(cameras: Sequence[Camera], view: int) -> list[int]:
    """Sources to try before any depth is known: the closest cameras, and a few ever farther ones."""
    here = cameras[view]
    distance = np.array([np.linalg.norm(camera.centre - here.centre) for camera in cameras])
    facing = np.array([camera.rotation[2] @ here.rotation[2] for camera in cameras])
    order = [int(i) for i in np.argsort(distance * (2 - facing) ** 2, kind="stable") if distance[i] > 1e-4]
    return [order[rank] for rank in (0, 1, 2, 3, 6, 12) if rank < len(order)]


def grid(camera: Camera) -> Array:
    """(N, 2) pixels spread over the picture."""
    x, y = np.meshgrid(np.linspace(0, camera.width - 1, 9), np.linspace(0, camera.height - 1, 9))
    return np.stack([x.ravel(), y.ravel()], axis=-1)


def sightings(here: Camera, there: Camera, points: Array) -> tuple[Array, Array]:
    """For points (..., 3) given as (u, v, q): whether `there` shows them, and their parallax in it."""
    matrix = warp(here, there)
    h = points @ matrix[:, [0, 1, 3]].T + matrix[:, 2]
    z = np.maximum(h[..., 2:], 1e-9)
    pixels = h[..., :2] / z
    inside = (pixels >= -0.5).all(-1) & (pixels <= (there.width, there.height)).all(-1) & (h[..., 2] > 0.2)
    return inside, np.linalg.norm((matrix[:2, 3] - pixels * matrix[2, 3]) / z, axis=-1)


def nearest_shared(here: Camera, sources: Sequence[Camera]) -> float:
    """The greatest inverse depth at which a source shows a fair part of the view, from a matchable angle."""
    pixels, near = grid(here), 0.0
    for there in sources:
        q = np.geomspace(0.02, 1.5, 24) / np.linalg.norm(there.centre - here.centre)
        points = np.concatenate(
            [np.tile(pixels, (len(q), 1, 1)), np.tile(q[:, None, None], (1, len(pixels), 1))], -1
        )
        near = max(near, q[sightings(here, there, points)[0].mean(1) > 0.2].max(initial=q[0]))
    return near


def ranked(cameras: Sequence[Camera], view: int, points: Array, count: int) -> list[int]:
    """The sources that together show most of the view's `points`, given as (u, v, q), from useful angles."""
    here = cameras[view]
    world = here.unproject(points[:, :2] + 0.5, 1 / points[:, 2])
    worth = np.zeros((len(cameras), len(points)))
    for i, there in enumerate(cameras):
        a, b = world - here.centre, world - there.centre
        angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(1)))
        worth[i] = sightings(here, there, points)[0] * np.minimum(angle / 6, 1) / (1 + (angle / 25) ** 2)
    others = [i for i, there in enumerate(cameras) if np.linalg.norm(there.centre - here.centre) > 1e-4]
    chosen: list[int] = []
    need = np.ones(len(points))
    while others and len(chosen) < count:
        chosen.append(others.pop(int(np.argmax(worth[others] @ need))))
        need *= 1 - 0.7 * worth[chosen[-1]]
    return chosen
