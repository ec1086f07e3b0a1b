"""Rotations in numpy, for the places where importing SciPy would cost more than the work."""

import numpy as np

from fewsplat.geometry.arrays import Array


def from_axis_angle(vector: Array) -> Array:
    """The 3x3 rotation about `vector` by its length in radians."""
    angle = np.linalg.norm(vector)
    x, y, z = vector
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + np.sinc(angle / np.pi) * skew + 0.5 * np.sinc(angle / (2 * np.pi)) ** 2 * skew @ skew


def facing(normals: Array, along: Array) -> Array:
    """(N, 4) unit quaternions whose third axis is each unit normal, up to sign, and whose first leans to `along`."""
    x, y, z = (normals * np.where(normals[:, 2:] < 0, -1, 1).astype(normals.dtype)).T
    a, b, c = along.T
    lean = (a * x + b * y) / (1 + z) + c
    half = 0.5 * np.arctan2(b - y * lean, a - x * lean)  # the twist about the normal, after the shortest turn
    cos, sin, w = np.cos(half), np.sin(half), 1 + z
    return np.stack([w * cos, x * sin - y * cos, x * cos + y * sin, w * sin], axis=1) / np.sqrt(2 * w)[:, None]
