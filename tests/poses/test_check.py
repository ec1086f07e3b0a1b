from dataclasses import replace

import numpy as np
import pytest
import raycast
from poses import scenes

from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.poses.check import check_cameras
from fewsplat.runtime.errors import InputError


def given(views, poses):
    return raycast.capture([replace(v, camera=v.camera.posed(pose)) for v, pose in zip(views, poses, strict=True)])


def true_poses(views):
    return np.array([view.camera.cam_from_world for view in views])


@pytest.mark.parametrize("views", [scenes.views(), raycast.views(2)], ids=["three", "two"])
@pytest.mark.parametrize(
    ("mistake", "cause"),
    [(np.linalg.inv, "invert them"), (lambda poses: np.diag([1, -1, -1, 1]) @ poses, "negate those axes")],
)
def test_a_wrong_convention_is_named(views, mistake, cause):
    check_cameras(raycast.capture(views))
    with pytest.raises(InputError, match=rf"0\.png, 1\.png.* disagree.*{cause}"):
        check_cameras(given(views, mistake(true_poses(views))))


def test_exchanged_cameras_are_named():
    views = scenes.views(4)
    with pytest.raises(InputError, match=r"those of 1\.png, 3\.png are exchanged"):
        check_cameras(given(views, true_poses(views)[[0, 3, 2, 1]]))


def test_one_wrong_camera_is_named_alone():
    views = scenes.views(4)
    poses = true_poses(views)
    poses[2] = rigid(from_axis_angle(np.array([0.3, 0.1, 0.4])), np.zeros(3)) @ poses[2]
    with pytest.raises(InputError, match=r"The cameras of 2\.png disagree"):
        check_cameras(given(views, poses))


def test_rough_cameras_unmatched_photos_and_copies_pass():
    views, rng = scenes.views(), np.random.default_rng(0)
    shaken = [rigid(from_axis_angle(rng.normal(0, 0.01, 3)), rng.normal(0, 0.02, 3)) @ p for p in true_poses(views)]
    assert check_cameras(given(views, shaken)) is None
    assert check_cameras(raycast.capture([views[0], scenes.view(1, seed=1)])) is None
    assert check_cameras(raycast.capture([views[0], views[0], views[0]])) is None
