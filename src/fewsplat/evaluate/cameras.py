"""Solved cameras against true ones, whose world differs by a similarity."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fewsplat.geometry.camera import Camera, rigid


def carry(camera: Camera, true: Sequence[Camera], solved: Sequence[Camera]) -> Camera:
    """A camera of the true world in the solved one, by the similarity that best maps `true` to `solved`.

    The rotation comes from the orientations, since the centres of a few cameras are often on a line.
    """
    u, _, vt = np.linalg.svd(sum(s.rotation.T @ t.rotation for s, t in zip(solved, true, strict=True)))
    turn = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    here, there = (np.array([c.centre for c in cameras]) for cameras in (true, solved))
    scale = np.linalg.norm(there - there.mean(axis=0)) / max(float(np.linalg.norm(here - here.mean(axis=0))), 1e-300)
    centre, rotation = (
        scale * turn @ (camera.centre - here.mean(axis=0)) + there.mean(axis=0),
        camera.rotation @ turn.T,
    )
    return camera.posed(rigid(rotation, -rotation @ centre))


def camera_errors(true: Sequence[Camera], solved: Sequence[Camera]) -> dict[str, float]:
    """Mean errors over pairs, in degrees, of relative rotation and of the baseline's direction; and of focal length."""
    rotations, translations = [], []
    for (t1, s1), (t2, s2) in combinations(zip(true, solved, strict=True), 2):
        t, s = t2.cam_from_world @ t1.world_from_cam, s2.cam_from_world @ s1.world_from_cam
        rotations.append(2 * np.arcsin(min(1, np.linalg.norm(t[:3, :3] - s[:3, :3]) / np.sqrt(8))))
        translations.append(np.arctan2(np.linalg.norm(np.cross(t[:3, 3], s[:3, 3])), t[:3, 3] @ s[:3, 3]))
    focals = [abs(s.fx / s.width / (t.fx / t.width) - 1) for t, s in zip(true, solved, strict=True)]
    return {
        "rotation_error_degrees": float(np.degrees(np.mean(rotations))),
        "translation_error_degrees": float(np.degrees(np.mean(translations))),
        "focal_error_percent": float(100 * np.mean(focals)),
    }
