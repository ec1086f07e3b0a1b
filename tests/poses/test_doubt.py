"""Doubts along a walk past a wall, from exact matches."""

from dataclasses import replace

import numpy as np
import pytest

from fewsplat.geometry.camera import Camera, look_at
from fewsplat.poses import doubt
from fewsplat.poses.bundle import adjust
from fewsplat.poses.model import unplaced
from fewsplat.poses.tracks import Tracks


def walk(count, loose_after=None):
    """Each photo's points are seen by the next two. Across a loose joint, only blurred ones are."""
    random, rows = np.random.default_rng(0), []
    eyes = np.column_stack([0.8 * np.arange(count), random.normal(0, 0.2, (count, 2))])
    poses = [look_at(eye, eye + (*random.normal(0, 0.1, 2), 1), np.array([0.0, 1, 0])) for eye in eyes]  # noqa: RUF005
    cameras = [Camera(256, 192, 230.0, 230.0, 128.0, 96.0, pose) for pose in poses]
    for i, camera in enumerate(cameras):
        starts = random.uniform((0, 0), (256, 192), (60, 2))
        points = camera.unproject(starts, random.uniform(3, 6, 60))
        for j in range(i + 1, min(i + 3, count)):
            sharpness = np.full((60, 1, 1), 0.02 if loose_after in range(i, j) else 3.0) * np.eye(2)
            rows.append(
                (np.full(60, i), np.arange(60), np.full(60, j), starts, cameras[j].project(points)[0], sharpness)
            )
    tracks = Tracks(*(np.moveaxis(np.concatenate(part), 0, -1) for part in zip(*rows, strict=True)))
    model = unplaced(cameras, [True] * count, [0] * count)
    return adjust(replace(model, poses=dict(enumerate(poses))), tracks, 0)


def test_a_change_of_frame_gives_what_holding_that_frame_does():
    state, everyone = walk(10), np.arange(10)
    changed, held = (doubt._beside(state, doubt._covariance(state, *link), 7, 6, everyone) for link in ((1, 2), (7, 6)))
    assert changed == pytest.approx(held, rel=0.01, abs=1e-3) and held.max() > 0.1


def test_doubt_does_not_add_up_along_a_walk():
    state = walk(60)
    from_one_end = doubt._beside(state, doubt._covariance(state, 0, 1), 0, 1, np.arange(60))
    assert doubt.doubts(state).max() < 0.5 and from_one_end.max() > 3


@pytest.mark.parametrize("joint", [3, 15, 26])
def test_one_loose_joint_leaves_a_whole_side_in_doubt(joint):
    doubtful = doubt.doubts(walk(30, loose_after=joint)) > 1.5
    assert np.flatnonzero(np.diff(doubtful)).tolist() == [joint]
