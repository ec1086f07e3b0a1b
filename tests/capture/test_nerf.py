"""transforms.json and poses_bounds.npy."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import raycast
from PIL import Image

from fewsplat.capture.photo import Distortion


@pytest.fixture
def centred(views):
    return [replace(view, camera=replace(view.camera, cx=100, cy=75)) for view in views]


def frame(view, **fields):
    matrix = view.camera.world_from_cam @ np.diag([1, -1, -1, 1])
    return {"file_path": f"images/{view.name}", "transform_matrix": matrix.tolist(), **fields}


def write(folder, views, frames, name="transforms.json", **top):
    raycast.write(folder, views, cameras=False)
    (folder / name).write_text(json.dumps({"frames": frames, **top}), encoding="utf-8-sig")
    return folder


def test_a_frames_own_intrinsics_override_the_shared_ones(tmp_path, views, load, check):
    c = views[0].camera
    views[1] = replace(views[1], camera=replace(views[1].camera, fx=300, cy=60))
    frames = [frame(views[0], file_path=".\\images\\0.png"), frame(views[1], fl_x=600, cy=120)]
    write(tmp_path, views[:2], frames, fl_x=2 * c.fx, fl_y=2 * c.fy, cx=2 * c.cx, cy=2 * c.cy, w=400.0, h=300)
    check.same(load(tmp_path).photos, views[:2])


def test_a_blender_set_needs_only_an_angle(tmp_path, centred, load, check):
    frames = [frame(view, file_path=f"./train/{view.name[0]}") for view in centred]
    write(tmp_path, centred, frames, "transforms_train.json", camera_angle_x=2 * np.arctan(100 / 210))
    shutil.copytree(tmp_path / "images", tmp_path / "test")
    (tmp_path / "images").rename(tmp_path / "train")
    photos = load(tmp_path).photos
    check.same(photos, centred)
    assert photos[0].name == "train/0.png"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"k1": -0.1, "p2": 0.01}, Distortion("OPENCV", (-0.1, 0, 0, 0.01))),
        ({"k3": 0.1, "p1": 0.01}, Distortion("FULL_OPENCV", (0, 0, 0.01, 0, 0.1, 0, 0, 0))),
        ({"k4": 0.1, "camera_model": "OPENCV_FISHEYE"}, Distortion("OPENCV_FISHEYE", (0, 0, 0, 0.1))),
    ],
)
def test_distortion_is_read_in_colmaps_order(tmp_path, views, load, fields, expected):
    (photo,) = load(write(tmp_path, views[:1], [frame(views[0])], fl_x=210, **fields)).photos
    assert photo.source.distortion == expected


def test_mask_path_is_used_and_must_exist(tmp_path, views, load, check):
    write(tmp_path, views[:1], [frame(views[0], mask_path="cut/0.png")], fl_x=210)
    check.stops(tmp_path, r"cut/0\.png, the mask_path")
    keep = views[0].depth < 5
    (tmp_path / "cut").mkdir()
    Image.fromarray(keep).save(tmp_path / "cut/0.png")
    assert np.array_equal(load(tmp_path).photos[0].mask, keep)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"transform_matrix": np.diag([2, 2, 2, 1]).tolist()}, "not rigid"),
        ({"transform_matrix": np.diag([1, 1, -1, 1]).tolist()}, "not rigid"),
        ({"transform_matrix": np.diag([np.nan, 1, 1, 1]).tolist()}, "not finite"),
        ({"transform_matrix": (np.eye(4) + np.eye(4, k=-3)).tolist()}, "last row"),
        ({"transform_matrix": None}, "'transform_matrix' is missing"),
        ({}, "neither fl_x nor camera_angle_x"),
    ],
)
def test_an_unusable_frame_stops_with_its_name(tmp_path, views, check, fields, message):
    check.stops(write(tmp_path, views[:1], [frame(views[0], **fields)]), f"at images/0.png.*{message}")


def test_llff_rows_fit_its_renamed_small_photos(scene, centred, load, check):
    rows = []
    (scene / "images").rename(scene / "images_4")
    for view in centred:
        (scene / "images_4" / view.name).rename(scene / f"images_4/image00{view.name}")
        right, down, forward, centre = view.camera.world_from_cam[:3].T
        rows.append([*np.stack([down, right, -forward, centre, (600, 800, 840)], axis=1).flat, 1, 9])
    np.save(scene / "poses_bounds.npy", rows)
    check.same(load(scene).photos, centred)
    check.same(load(scene, views=("image002",)).photos, centred[2:3])
    np.save(scene / "poses_bounds.npy", rows[:3])
    check.stops(scene, "3 cameras for 4 photos")
    np.save(scene / "poses_bounds.npy", np.array([{}]))
    check.stops(scene, r"poses_bounds\.npy cannot be used")


@pytest.mark.parametrize("name", ["fern", "fox"])
def test_real_native_files_agree_with_their_colmap_models(data, tmp_path, load, name):
    shutil.copytree(data / "static" / name / "native", tmp_path, dirs_exist_ok=True)
    shutil.copytree(data / "static" / name / "images", tmp_path / "images")
    for a, b in zip(load(tmp_path, size=64).photos, load(data / "static" / name, size=64).photos, strict=True):
        np.testing.assert_allclose(a.camera.intrinsics, b.camera.intrinsics, atol=1e-3)
        np.testing.assert_allclose(a.camera.cam_from_world, b.camera.cam_from_world, atol=1e-4)
