"""Cameras from another reconstruction than the scene's."""

from dataclasses import replace

import numpy as np
import pytest
import raycast
from PIL import Image

import fewsplat
from fewsplat.evaluate.metrics import psnr
from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle

VIEWS = raycast.views(5, step=5.0)
TURN = rigid(from_axis_angle(np.array([0.4, -1.0, 0.2])), np.zeros(3))


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return fewsplat.fit(raycast.write(tmp_path_factory.mktemp("input"), VIEWS[::2]), steps=30)


def elsewhere(views):
    cameras = (view.camera.rebased(np.array([3.0, 1, -2]), 0.4) for view in views)
    return [replace(v, camera=c.posed(c.cam_from_world @ TURN)) for v, c in zip(views, cameras, strict=True)]


def second(scene, views, folder):
    fewsplat.render(scene, folder / "out", raycast.write(folder / "model", views))
    return np.asarray(Image.open(folder / "out/1.png"))


def test_a_solved_scene_is_rendered_from_another_solvers_cameras(scene, tmp_path):
    assert psnr(second(replace(scene, solved=True), elsewhere(VIEWS), tmp_path), VIEWS[1].pixels) > 26


@pytest.mark.parametrize("kind", ["moved on purpose", "a path with the same names"])
def test_other_cameras_are_taken_as_given(scene, tmp_path, kind):
    cameras = [scene.cameras.get(view.name[0], view.camera) for view in VIEWS]
    cameras = [c.rebased(np.array([0.5, 0, 0])) for c in cameras] if kind.startswith("moved") else cameras[::-1]
    views = [replace(view, camera=camera) for view, camera in zip(VIEWS, cameras, strict=True)]
    assert psnr(second(replace(scene, solved=True), views, tmp_path), scene.render(cameras[1]).pixels) > 60


def test_eval_notices_that_the_inputs_cameras_were_solved_again(scene, tmp_path):
    same, moved = (
        fewsplat.eval(scene, raycast.write(tmp_path / name, views), views=["1"])
        for name, views in (("same", VIEWS), ("moved", elsewhere(VIEWS)))
    )
    assert moved["aligned_test_poses"] and not same["aligned_test_poses"]
    assert moved["psnr"] > same["psnr"] - 0.5 > 25
