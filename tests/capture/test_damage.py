"""Fuzzed camera files."""

import shutil

import pytest
import raycast
import splats
from damage import assert_sound_or_refused

from fewsplat.capture.colmap import write_model
from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.scene.scene import Scene, Shot

VIEWS = raycast.views(2, 32, 24)


@pytest.mark.parametrize("name", ["cameras.txt", "images.txt", "cameras.bin", "images.bin", "transforms.json"])
def test_a_damaged_camera_file_gives_sound_cameras_or_one_line(tmp_path, name):
    path = raycast.write(tmp_path, VIEWS) / "sparse/0" / name
    if name.endswith(".bin"):
        write_model(path.parent, raycast.capture(VIEWS).photos)
    elif name.endswith(".json"):
        shutil.rmtree(tmp_path / "sparse")
        Scene(splats.scene(0).gaussians, tuple(Shot(v.name, v.camera) for v in VIEWS)).export(path := tmp_path / name)
    assert_sound_or_refused(path, lambda: [p.camera for p in load_capture(tmp_path, CaptureSettings()).photos], 150)
