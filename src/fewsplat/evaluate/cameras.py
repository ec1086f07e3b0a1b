"""Solved cameras against true ones, whose world differs by a similarity."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.poses.rigid import degrees_between, nearest_rotation


def carry(camera: Camera, true: Sequence[Camera], solved: Sequence[Camera]) -> Camera:
    """A camera of the true world in the solved one, by the similarity that best maps `true` to `solved`.

    The rotation comes from the orientations, since the centres of a few cameras are often on a line.
    """
    turn = nearest_rotation(np.sum([s.rotation.T @ t.rotation for s, t in zip(solved, true, strict=True)], axis=0))
    here, there = (np.array([c.centre for c in cameras]) for cameras in (true, solved))
    scale = np.linalg.norm(there - there.mean(axis=0)) / max(float(np.linalg.norm(here - here.mean(axis=0))), 1e-300)
    centre = scale * turn @ (camera.centre - here.mean(axis=0)) + there.mean(axis=0)
    rotation = camera.rotation @ turn.T
    return camera.posed(rigid(rotation, -rotation @ centre))


def camera_errors(true: Sequence[Camera], solved: Sequence[Camera]) -> dict[str, float]:
    """The means of `pair_errors` and `focal_errors`."""
    rotation, translation = pair_errors(true, solved).mean(axis=1).tolist()
    return {
        "rotation_error_degrees": rotation,
        "translation_error_degrees": translation,
        "focal_error_percent": float(focal_errors(true, solved).mean()),
    }


def pair_errors(true: Sequence[Camera], solved: Sequence[Camera]) -> Array:
    """(2, pairs) in degrees: of the relative rotation, and of the baseline's direction."""
    t, s = (
        np.reshape([b.cam_from_world @ a.world_from_cam for a, b in combinations(cameras, 2)], (-1, 4, 4))[:, :3]
        for cameras in (true, solved)
    )
    across, along = np.linalg.norm(np.cross(t[..., 3], s[..., 3]), axis=1), (t[..., 3] * s[..., 3]).sum(axis=1)
    return np.array([degrees_between(t[..., :3], s[..., :3]), np.degrees(np.arctan2(across, along))])


def focal_errors(true: Sequence[Camera], solved: Sequence[Camera]) -> Array:
    """(V,) in per cent."""
    return 100 * np.abs([s.fx / s.width / (t.fx / t.width) - 1 for t, s in zip(true, solved, strict=True)])
