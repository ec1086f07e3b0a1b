"""Rotations and similarities that best map one set of points to another. All take batches."""

import numpy as np

from fewsplat.geometry.arrays import Array


def nearest_rotation(matrices: Array) -> Array:
    u, _, vt = np.linalg.svd(matrices)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return u @ vt


def similarity(source: Array, target: Array, weights: Array) -> tuple[Array, Array, Array]:
    """The scale, rotation and translation that take points (..., N, 3) to `target`.

    The scale equates the two spreads, so repeated alignment cannot shrink a scene as least squares would.
    """
    weights = (weights / weights.sum(axis=-1, keepdims=True))[..., None]
    middle, target_middle = ((weights * points).sum(axis=-2, keepdims=True) for points in (source, target))
    source, target = source - middle, target - target_middle
    rotation = nearest_rotation((weights * target).mT @ source)
    spread, target_spread = ((weights * points**2).sum(axis=(-2, -1), keepdims=True) for points in (source, target))
    scale = np.sqrt(target_spread / (spread + 1e-30))
    return scale[..., 0, 0], rotation, (target_middle - scale * middle @ rotation.mT)[..., 0, :]


def degrees_between(first: Array, second: Array) -> Array:
    """The angle between rotations (..., 3, 3)."""
    return np.degrees(2 * np.arcsin(np.minimum(1, np.linalg.norm(first - second, axis=(-2, -1)) / np.sqrt(8))))
