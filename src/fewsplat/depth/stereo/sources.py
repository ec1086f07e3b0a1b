"""Which photos a photo is matched against. Points here are (N, 3) arrays of (u, v, q)."""

import zlib
from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.decode import fitted
from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

# Ranks by nearness: the closest cameras, and some farther ones for parallax.
_FIRST = 0, 1, 2, 3, 6, 12
_LATER = *range(24), 28, 34, 42, 52, 64, 80, 100, 128
_SAME_SPOT = 0.002
"""Of the distance to the farthest first source. A second shot from so near would stretch the search past any depth."""


def warp(here: Camera, there: Camera) -> Array:
    """The 3x4 warp of `formulas`."""
    shift = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
    matrix = (there.intrinsics - shift) @ (there.cam_from_world @ here.world_from_cam)[:3]
    matrix[:, :3] = matrix[:, :3] @ np.linalg.inv(here.intrinsics - shift)
    return matrix


def elsewhere(photos: Sequence[Photo]) -> list[list[int]]:
    """For each photo, those that are not copies of it and were taken from another spot."""
    centres = np.array([photo.camera.centre for photo in photos])
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1)
    pictures = np.array([zlib.crc32(photo.pixels.tobytes()) for photo in photos])
    rounding = 1e-5 * distances.max() + 1e-12 * np.abs(centres).max()
    apart = (distances > rounding) & (pictures[:, None] != pictures)
    for i, j in np.argwhere(apart & (distances < _SAME_SPOT * np.sort(distances)[:, : _FIRST[-1] + 2][:, -1:])):
        apart[i, j] = _moved(photos[i], photos[j])  # it may be the far camera that is wrong
    return [np.flatnonzero(row).tolist() for row in apart]


def _moved(here: Photo, there: Photo) -> bool:
    """Whether two photos overlap, but a turn alone does not bring their edges into line."""
    here, there = (photo.resized(*fitted((photo.camera.width, photo.camera.height), 128)) for photo in (here, there))
    own, other = (photo.pixels.mean(axis=2) for photo in (here, there))
    turn, flags = warp(here.camera, there.camera)[:, :3], cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    other = cv2.warpPerspective(other, turn, own.shape[::-1], flags=flags, borderValue=np.nan)
    edges = np.reshape([np.gradient(picture) for picture in (own, other)], (2, -1))
    a, b = edges[:, np.isfinite(edges[1])]
    return bool(a @ b < 0.5 * np.sqrt((a @ a) * (b @ b)))


def grid(camera: Camera, q: float) -> Array:
    """Points all over the picture, at one inverse depth."""
    u, v = np.meshgrid(np.linspace(0, camera.width - 1, 9), np.linspace(0, camera.height - 1, 9))
    return np.column_stack([u.ravel(), v.ravel(), np.full(u.size, q)])


def shown(here: Camera, there: Camera, points: Array) -> Array:
    """Which points lie in the picture of `there`, and are not five times closer to it."""
    pixels, depth = there.project(_world(here, points))
    return ((pixels >= 0) & (pixels <= (there.width, there.height))).all(-1) & (depth * points[:, 2] > 0.2)


def _world(camera: Camera, points: Array) -> Array:
    return camera.unproject(points[:, :2] + 0.5, 1 / points[:, 2])


def nearest_shared(here: Camera, there: Camera) -> float:
    """The greatest inverse depth at which `there` shows a fair part of the view, from a matchable angle."""
    choices = np.geomspace(1.5, 0.02, 24) / np.linalg.norm(there.centre - here.centre)
    return float(next((q for q in choices if shown(here, there, grid(here, q)).mean() > 0.1), choices[-1]))


def likely_sources(cameras: Sequence[Camera], view: int, others: Sequence[int]) -> tuple[list[int], list[int]]:
    """The sources to try before any depth is known, and those to choose from afterwards."""
    here, poses = cameras[view], np.array([cameras[other].cam_from_world[:3] for other in others])
    distances = np.linalg.norm(poses @ [*here.centre, 1], axis=1)
    order = np.take(others, np.argsort(distances * (2 - poses[:, 2, :3] @ here.rotation[2]) ** 2, kind="stable"))
    first, later = ([int(order[rank]) for rank in ranks if rank < len(order)] for ranks in (_FIRST, _LATER))
    return first, sorted(later)


def best_sources(cameras: Sequence[Camera], view: int, others: Sequence[int], points: Array, count: int) -> list[int]:
    """The sources that together show most of the view's `points`, from angles of 6 to 25 degrees."""
    here = cameras[view]
    world, worth = _world(here, points), {}
    for other in others:
        a, b = world - here.centre, world - cameras[other].centre
        angle = np.degrees(np.arctan2(np.linalg.norm(np.cross(a, b), axis=1), (a * b).sum(1)))
        worth[other] = shown(here, cameras[other], points) * np.minimum(angle / 6, 1) / (1 + (angle / 25) ** 2)
    chosen: list[int] = []
    need = np.ones(len(points))
    while worth and len(chosen) < count:
        chosen.append(max(worth, key=lambda other: worth[other] @ need))
        need *= 1 - 0.7 * worth.pop(chosen[-1])
    return chosen
