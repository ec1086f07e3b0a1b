"""The geometry of two views."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera


def homogeneous(points: Array) -> Array:
    return np.concatenate([points, np.ones_like(points[..., :1])], axis=-1)


def cross_matrix(vectors: Array) -> Array:
    """The matrices (..., 3, 3) that take the cross product with `vectors` (..., 3) from the left."""
    return np.cross(np.eye(3), vectors[..., None, :])


def fundamental_between(first: Camera, second: Camera) -> Array:
    """F with `second' F first = 0` for pixel positions."""
    relative = second.cam_from_world @ first.world_from_cam
    essential = cross_matrix(relative[:3, 3]) @ relative[:3, :3]
    return np.linalg.inv(second.intrinsics).T @ essential @ np.linalg.inv(first.intrinsics)


def signed_sampson(fundamental: Array, first: Array, second: Array) -> Array:
    """How far matches (N, 2) are from obeying each of the matrices (..., 3, 3), in pixels: (..., N)."""
    a, b = homogeneous(first).T, homogeneous(second).T
    lines, back = fundamental @ a, fundamental.mT[..., :2, :] @ b
    slope = (lines[..., :2, :] ** 2 + back**2).sum(axis=-2)
    return (lines * b).sum(axis=-2) / np.sqrt(slope + 1e-300)


def sampson(fundamental: Array, first: Array, second: Array) -> Array:
    return np.abs(signed_sampson(fundamental, first, second))
