"""The world frame of solved cameras: upright, centred on the scene, and a few units across."""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import look_at

VIEWING_DISTANCE = 4.0
"""The median distance from a camera to the scene's centre."""
_TILT_PRIOR = 0.02


def upright(poses: Sequence[Array], points: Array) -> tuple[list[Array], Array]:
    """The same `cam_from_world` poses and points, with y down and z the way that the cameras face."""
    rotations = np.stack([pose[:3, :3] for pose in poses])
    centres = np.stack([-pose[:3, :3].T @ pose[:3, 3] for pose in poses])
    down, origin = _down(rotations), np.median(points, axis=0)
    # The mean of an orbit's view directions is no direction, so the first camera breaks ties.
    forward = rotations[:, 2].sum(axis=0) + 0.5 * rotations[0, 2] - 0.01 * rotations[0, 1]
    turn = look_at(np.zeros(3), forward - (forward @ down) * down, down)[:3, :3]
    scale = VIEWING_DISTANCE / np.median(np.linalg.norm(centres - origin, axis=1))
    moved = [pose.copy() for pose in poses]
    for pose in moved:
        pose[:3, 3] = scale * (pose[:3, 3] + pose[:3, :3] @ origin)
        pose[:3, :3] = pose[:3, :3] @ turn.T
    return moved, scale * (points - origin) @ turn.T


def _down(rotations: Array) -> Array:
    """People tilt a camera but keep it level, so down is square to the cameras' right axes.

    Cameras that all face one way leave that open; their own down axes then decide.
    """
    rights, downs = rotations[:, 0], rotations[:, 1]
    typical = downs[np.argmax((downs @ downs.T).sum(axis=1))]
    level = np.abs(rights @ typical) < 0.7
    level &= downs @ typical > -0.5
    mean = downs[level].mean(axis=0)
    down = np.linalg.solve(rights[level].T @ rights[level] / level.sum() + _TILT_PRIOR * np.eye(3), mean)
    return down / np.linalg.norm(down)
