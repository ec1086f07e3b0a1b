import json
from dataclasses import replace

import numpy as np
import pytest
import raycast
import splats

from fewsplat import Scene
from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Distortion, Source
from fewsplat.capture.settings import CaptureSettings
from fewsplat.cli.main import main


@pytest.fixture
def out(tmp_path):
    splats.scene(0).save(tmp_path / "out/scene.safetensors")
    return tmp_path / "out"


def test_the_command_converts_a_fit_and_then_its_own_export(out, tmp_path):
    assert main(["export", str(out), "-o", str(tmp_path / "new folder/a.spz")]) == 0
    assert main(["export", str(tmp_path / "new folder/a.spz"), "-o", str(tmp_path / "b.ply")]) == 0
    assert splats.likeness(splats.scene(0), Scene.load(tmp_path / "b.ply"), splats.views()[1].camera) > 40


@pytest.mark.parametrize(
    ("target", "cause"),
    [("a.fbx", ".spz"), ("a.ply", "is the input"), ("folder.ply", "is a folder"), ("a.json", "has none")],
)
def test_a_mistake_is_one_line_and_changes_nothing(tmp_path, capsys, target, cause):
    splats.scene(0).export(source := tmp_path / "a.ply")
    (tmp_path / "folder.ply").mkdir()
    before = source.read_bytes()
    assert main(["export", str(source), "-o", str(tmp_path / target)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert source.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_a_moving_scene_exports_the_frame_asked_for(tmp_path):
    splats.moving(splats.scene(0)).save(tmp_path / "scene.safetensors")
    assert main(["export", str(tmp_path), "-o", str(tmp_path / "a.ply"), "--frame", "3"]) == 0
    blob = Scene.load(tmp_path / "a.ply").gaussians.means[: splats.BACKDROP]
    np.testing.assert_allclose(blob.mean(axis=0), (0, -0.3, -1), atol=0.03)


def test_exported_cameras_load_as_the_cameras_of_the_photos(out, tmp_path):
    views = splats.views()[::2]
    folder = raycast.write(tmp_path / "input", views, cameras=False)
    assert main(["export", str(out), "-o", str(folder / "transforms.json")]) == 0
    for view, photo in zip(views, load_capture(folder, CaptureSettings()).photos, strict=True):
        np.testing.assert_allclose(photo.camera.cam_from_world, view.camera.cam_from_world, atol=1e-9)
        np.testing.assert_allclose(photo.camera.intrinsics, view.camera.intrinsics)


def test_exported_cameras_describe_the_files_as_stored(tmp_path):
    scene, lens = splats.scene(0), Distortion("SIMPLE_RADIAL", (-0.1,))
    shot = replace(scene.shots[0], distortion=lens, source=Source((1200, 900), orientation=6, distortion=lens))
    replace(scene, shots=(shot,)).save(tmp_path / "scene.safetensors")
    Scene.load(tmp_path).export(tmp_path / "transforms.json")
    (frame,) = json.loads((tmp_path / "transforms.json").read_text())["frames"]
    assert (frame["w"], frame["h"], frame["k1"]) == (900, 1200, -0.1)
    assert frame["fl_x"] == pytest.approx(10 * shot.camera.fy)
    # The stored pixels are the upright ones turned anticlockwise, so their right is the upright down.
    np.testing.assert_allclose(np.array(frame["transform_matrix"])[:3, 0], shot.camera.rotation[1])
