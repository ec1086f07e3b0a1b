"""The pose of one photo relative to another, and focal lengths, from matches alone."""

from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np
import poselib

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.matching.epipolar import homogeneous
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair, thinned
from fewsplat.poses.bundle import adjust
from fewsplat.poses.model import ANY_FOCAL, LOG_FOCAL, Model, lenses_of
from fewsplat.poses.rigid import nearest_rotation
from fewsplat.poses.tracks import Sight, tracks_of

_ZOOMS = np.linspace(-1.1, 1.7, 29)
"""The focal lengths tried, as logarithms of their ratio to the guess."""


def five_point(first: Array, second: Array, cameras: tuple[Camera, Camera], seed: int, pixels: float = 2.0) -> Array:
    """`second_from_first` with a baseline of 1, by RANSAC over matches (N, 2)."""
    options = {"max_epipolar_error": pixels, "min_iterations": 50, "max_iterations": 1000, "seed": seed}
    pose = poselib.estimate_relative_pose(first, second, *map(for_poselib, cameras), options)[0]
    return rigid(pose.R, pose.t / max(np.linalg.norm(pose.t), 1e-12))


def for_poselib(camera: Camera) -> poselib.Camera:
    return poselib.Camera("PINHOLE", [camera.fx, camera.fy, camera.cx, camera.cy], camera.width, camera.height)


def relative_pose(model: Model, key: Key, pair: Pair, seed: int) -> Model:
    """The model with just these two photos placed, the first at the origin."""
    first, second = (positions[thinned(len(positions), 200)] for positions in pair.positions)
    pose = five_point(first, second, (model.camera(key[0]), model.camera(key[1])), seed)
    return replace(model, poses={key[0]: np.eye(4), key[1]: pose})


def plane_poses(model: Model, key: Key, pair: Pair) -> list[Model]:
    """Matches on one plane fit two poses equally well. Those of them that face the plane."""
    first, second = (model.camera(photo).intrinsics for photo in key)
    matrix = np.linalg.inv(second) @ pair.homography[0] @ first
    _, rotations, translations, normals = cv2.decomposeHomographyMat(matrix * np.sign(np.linalg.det(matrix)), np.eye(3))
    rays = homogeneous(model.rays(key[0], pair.positions[0][pair.inliers]))
    return [
        replace(model, poses={key[0]: np.eye(4), key[1]: rigid(rotation, step.ravel() / np.linalg.norm(step))})
        for rotation, step, normal in zip(rotations, translations, normals, strict=True)
        if (rays @ normal > 0).mean() > 0.8 and np.linalg.norm(step) > 1e-6
    ]


def only_turned(model: Model, key: Key, pair: Pair) -> bool:
    """Whether a camera that turned or zoomed on the spot explains the matches."""
    if not pair.flat:
        return False
    rays = [homogeneous(model.rays(photo, xy[pair.inliers])) for photo, xy in zip(key, pair.positions, strict=True)]
    first, second = (each / np.linalg.norm(each, axis=1, keepdims=True) for each in rays)
    turned = replace(
        model.with_slack(own_focal=ANY_FOCAL),
        poses={key[0]: np.eye(4), key[1]: rigid(nearest_rotation(second.T @ first), np.zeros(3))},
    )
    tracks = tracks_of({key: pair}).thinned(100)
    turned = adjust(turned, tracks, 15, at_infinity=True).model
    return bool(np.quantile(Sight(turned, tracks).errors(np.zeros(len(tracks))), 0.7) < 1.0)


def self_calibrated(model: Model, pairs: Mapping[Key, Pair]) -> Model:
    """Focal lengths under which the pairs' fundamental matrices are most nearly essential."""
    costs = {key: _inessential(model, key, pair) for key, pair in pairs.items() if not pair.flat}
    choice = np.full(len(model.lenses), np.abs(_ZOOMS).argmin())
    devices = [np.flatnonzero(model.focal_groups == group).tolist() for group in np.unique(model.focal_groups)]
    # All at once first: one at a time cannot follow the narrow valley along which focals keep their ratio.
    for moving in [list(range(len(choice))), *(devices * 4 if len(devices) > 1 else [])]:
        trials = np.tile(choice[:, None], len(_ZOOMS))
        trials[moving] = np.arange(len(_ZOOMS))
        total = (_ZOOMS / model.focal_spreads[moving].min()) ** 2 / 8
        total += sum(cost[trials[i], trials[j]] for (i, j), cost in costs.items() if i in moving or j in moving)
        choice = trials[:, total.argmin()]
    return model.with_focals(np.exp(lenses_of(model.guesses)[:, LOG_FOCAL] + _ZOOMS[choice]))


def _inessential(model: Model, key: Key, pair: Pair) -> Array:
    """For each two zooms, a robust cost of the gap between the essential matrix's two singular values."""
    scaling = np.exp(_ZOOMS[:, None, None] * (1, 1, 0))
    first, second = (model.guesses[photo].intrinsics * scaling for photo in key)
    essential = second.mT @ pair.fundamental @ first[:, None]
    square = essential @ essential.mT
    gap = 2 * (square**2).sum(axis=(2, 3)) / np.trace(square, axis1=2, axis2=3) ** 2 - 1
    return np.log1p(np.abs(gap) / 0.02**2) * min(1, pair.homography[1] / 200)
