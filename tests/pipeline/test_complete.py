"""`complete`, and sensor depth in `fit` and `depth`."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import raycast
from PIL import Image

import fewsplat
from fewsplat.cli.main import main
from fewsplat.depth.completion.learn import sensors

VIEWS = raycast.views(3)


def error(depth, truth):
    return np.median(np.abs(depth / truth - 1))


def write(folder, views=VIEWS, cameras=True):
    """Each view has 500 points in lidar/, in millimetres."""
    (raycast.write(folder, views, cameras) / "lidar").mkdir()
    for view in views:
        sparse = sensors.points(np.random.default_rng(0), view.depth, 500)
        Image.fromarray(np.uint16(np.rint(1000 * sparse))).save(folder / "lidar" / view.name)
    return folder


@pytest.fixture
def scene(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path))
    return tmp_path


def test_complete_writes_millimetres_without_importing_torch(scene):
    code = "import sys; from fewsplat.cli.main import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "complete", "images/0.png", "lidar/0.png", "-o", "d.png"], check=True)
    assert error(np.asarray(Image.open("d.png")) / 1000, VIEWS[0].depth) < 0.01


def test_a_folder_is_completed_in_one_run(scene):
    holes = np.random.default_rng(0).random((38, 50)) < 0.3
    np.save("lidar/1.npy", np.where(holes, np.nan, VIEWS[1].depth[1::4, 2::4]))
    assert main(["complete", "images", "lidar", "-o", "out"]) == 0
    assert sorted(path.name for path in (scene / "out").glob("[!.]*")) == ["0.png", "1.npy", "2.png"]
    assert error(depth := np.load("out/1.npy"), VIEWS[1].depth) < 0.01 and depth.min() > 1


def test_the_gpu_path_completes_as_the_kernels_do(scene, monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    kernels, torch = (fewsplat.complete_depth("images/0.png", "lidar/0.png", device=each) for each in ("cpu", "cuda"))
    assert 0 < np.abs(torch / kernels - 1).max() < 3e-3


def test_a_folder_in_kittis_unit_gives_arrays_of_metres(scene):
    (scene / "velodyne_raw").mkdir()
    Image.fromarray(np.uint16(256 * 14 * VIEWS[0].depth * (np.arange(150) % 4 == 0)[:, None])).save(
        "velodyne_raw/0.png"
    )
    assert main(["complete", "images", "velodyne_raw", "-o", "out"]) == 0
    assert error(np.load("out/0.npy"), 14 * VIEWS[0].depth) < 0.01


def test_a_dropped_frame_is_unknown_and_costs_no_other(scene, caplog):
    np.save("lidar/1.npy", np.zeros((150, 200)))
    maps = fewsplat.complete_depth("images", "lidar")
    assert maps["0"].all() and maps["2"].all() and not maps["1"].any() and "1.npy" in caplog.text


def test_depth_beyond_a_png_is_unknown_rather_than_wrapped(scene, caplog):
    depth = fewsplat.complete_depth(VIEWS[0].pixels, 14 * VIEWS[0].depth, "far.png")
    assert (depth > 66).any() and not np.asarray(Image.open("far.png"))[depth > 66].any()
    assert "65.5 m" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("images/0.png empty.npy -o d.npy", "no measured pixel"),
        ("images/0.png absent.npy -o d.npy", "absent.npy"),
        ("images/0.png images/1.png -o d.npy", "a picture rather than depth"),
        ("images/0.png lidar/0.png -o lidar/0.png", "is an input"),
        ("images/0.png lidar/0.png -o d.jpg", "no known kind"),
        ("images/0.png lidar/0.png -o empty.npy/d.npy", "not a writable folder"),
        ("images/0.png lidar/0.png -o d.npy --weights empty.npy", "train-completion"),
        ("images/0.png lidar/0.png -o d.npy --depth-scale 0", "no unit"),
        ("images lidar -o lidar", "holds the input"),
        ("images sparse -o out", "none of the photos"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(scene, capsys, arguments, words):
    np.save("empty.npy", np.zeros((150, 200)))
    before = {path: path.read_bytes() for path in scene.rglob("*.*")}
    assert main(["complete", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and {path: path.read_bytes() for path in scene.rglob("*.*")} == before


def test_solved_cameras_become_metric_and_measured_pixels_verified(scene):
    (scene / "lidar/2.png").unlink()
    maps = fewsplat.estimate_depth(scene, unposed=True, sensor_depth="lidar", mono="none")
    baseline = np.linalg.norm(VIEWS[0].camera.centre - VIEWS[2].camera.centre)
    assert np.linalg.norm(maps["0"].camera.centre - maps["2"].camera.centre) == pytest.approx(baseline, rel=0.15)
    assert error(maps["0"].depth, VIEWS[0].depth) < 0.01
    assert error(maps["2"].depth, VIEWS[2].depth) < 0.04
    assert np.count_nonzero(maps["0"].trust == 2) >= 490


def test_given_cameras_keep_their_unit(tmp_path, caplog):
    views = [replace(view, camera=view.camera.rebased(np.zeros(3), 0.1)) for view in VIEWS]
    maps = fewsplat.estimate_depth(write(tmp_path, views), sensor_depth=tmp_path / "lidar", mono="none")
    assert error(maps["1"].depth, 10 * VIEWS[1].depth) < 0.01
    assert "The cameras' unit is 0." in caplog.text


def test_a_photo_whose_sensor_and_camera_disagree_is_named(scene, caplog):
    np.save("lidar/2.npy", sensors.points(np.random.default_rng(0), 1.5 * VIEWS[2].depth, 500))
    fewsplat.estimate_depth(scene, sensor_depth="lidar", mono="none")
    assert "disagree on the scale of 2.png;" in caplog.text


def test_a_photo_whose_sensor_and_camera_share_no_one_scale_is_named(scene, caplog):
    depth = VIEWS[2].depth * np.geomspace(0.3, 3, VIEWS[2].depth.shape[1])
    np.save("lidar/2.npy", sensors.points(np.random.default_rng(0), depth.astype(np.float32), 500))
    fewsplat.estimate_depth(scene, sensor_depth="lidar", mono="none")
    assert "disagree on the scale of 2.png;" in caplog.text


def test_depth_that_fits_no_photo_is_named_too(scene, caplog):
    for index, view in enumerate(VIEWS):
        np.save(f"lidar/{index}.npy", view.depth * np.geomspace(0.3, 3, view.depth.shape[1], dtype=np.float32))
    fewsplat.estimate_depth(scene, sensor_depth="lidar", mono="none", size=100)
    assert "disagree on the scale of 0.png, 1.png" in caplog.text


def test_one_rgbd_photo_makes_a_splat(tmp_path):
    write(tmp_path, VIEWS[:1], cameras=False)
    splat = fewsplat.fit(tmp_path, sensor_depth=tmp_path / "lidar", mono="none", steps=10)
    assert error(splat.render(splat.cameras["0"]).depth, VIEWS[0].depth) < 0.02


def test_transforms_json_names_the_depth(tmp_path):
    camera = VIEWS[0].camera
    pose = (camera.world_from_cam * (1, -1, -1, 1)).tolist()
    frame = {"file_path": "images/0.png", "depth_file_path": "lidar\\0.png", "transform_matrix": pose}
    write(tmp_path, VIEWS[:1], cameras=False)
    (tmp_path / "transforms.json").write_text(json.dumps({"fl_x": camera.fx, "frames": [frame]}))
    result = fewsplat.estimate_depth(tmp_path, mono="none")["0"]
    measured = np.asarray(Image.open(tmp_path / "lidar/0.png")) > 0
    assert error(result.depth, VIEWS[0].depth) < 0.01
    assert (result.trust[~measured] < 2).all() and (result.trust[measured] == 2).mean() > 0.97
    (tmp_path / "lidar/0.png").unlink()
    with pytest.raises(fewsplat.InputError, match="depth_file_path"):
        fewsplat.estimate_depth(tmp_path, mono="none")
