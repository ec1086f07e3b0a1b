"""The commands and their files, as a user meets them."""

import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
import raycast
from PIL import Image

import fewsplat
from fewsplat.capture.colmap import read_views
from fewsplat.cli.commands import parse
from fewsplat.evaluate.metrics import psnr

VIEWS = raycast.views(5, step=5.0)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_fit_writes_its_files_in_the_given_world(clean):
    out = clean[1]
    report = json.loads((out / "report.json").read_text())
    assert report["gaussians"] == len(fewsplat.Scene.load(out).gaussians) and report["device"] == "cpu"
    assert report["steps"] > 0 and report["seconds"]["train"] > 0
    assert "2.png" in (out / "report.html").read_text("utf-8")
    for found, view in zip(read_views(out), VIEWS[::2], strict=True):
        assert found.name == view.name
        np.testing.assert_allclose(found.camera.cam_from_world, view.camera.cam_from_world, atol=0.01)


def test_the_ply_renders_as_the_scene_does(clean):
    scene, ply = (fewsplat.Scene.load(path) for path in (clean[1], clean[1] / "scene.ply"))
    np.testing.assert_array_equal(ply.render(VIEWS[1].camera).pixels, scene.render(VIEWS[1].camera).pixels)


def test_eval_scores_the_views_not_trained_on(clean, run, tmp_path):
    assert "not aligned" in run("eval", clean[1], clean[0], "-o", tmp_path)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert list(metrics["views"]) == ["1", "3"] and metrics["aligned_test_poses"] is False
    assert metrics["psnr"] > 28 and metrics["ssim"] > 0.95
    written = np.asarray(Image.open(tmp_path / "3.png"))
    assert metrics["views"]["3"]["psnr"] == pytest.approx(psnr(written, VIEWS[3].pixels))


def test_photos_left_out_never_reach_the_fit(clean, run, tmp_path):
    folder = shutil.copytree(clean[0], tmp_path / "input")
    for name in ("1.png", "3.png"):
        (folder / "images" / name).write_text("not a photo")
    run("fit", folder, "-o", tmp_path / "out", "--views", "0", "2", "4")
    assert (tmp_path / "out/scene.safetensors").read_bytes() == (clean[1] / "scene.safetensors").read_bytes()


def test_render_draws_each_camera_at_its_own_size(clean, run, tmp_path):
    view = raycast.cast(raycast.arc_camera(2, 301, 187), name="new view.jpg")
    run("render", clean[1], "-o", tmp_path / "out", "--cameras", raycast.write(tmp_path / "model", [view]) / "sparse/0")
    assert psnr(np.asarray(Image.open(tmp_path / "out/new view.png")), view.pixels) > 27


def test_render_flies_from_the_first_photo_to_the_last_and_back(clean, run, tmp_path):
    run("render", clean[1], "-o", tmp_path)
    with av.open(tmp_path / "flythrough.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    nearest = [np.argmax([psnr(frames[i], view.pixels) for view in VIEWS]) for i in (0, len(frames) // 2, -1)]
    assert nearest == [0, 4, 0]


def test_depth_writes_maps_trust_and_points_on_the_surfaces(clean, run, tmp_path):
    run("depth", clean[0], "-o", tmp_path, "--views", "0", "2", "4")
    depth, trust = np.load(tmp_path / "depth/2.npy"), np.asarray(Image.open(tmp_path / "trust/2.png"))
    assert depth.dtype == np.float32 and np.mean(trust == 2) > 0.7 and trust.max() == 2
    assert np.mean(np.abs(depth / VIEWS[2].depth - 1)[trust == 2] < 0.03) > 0.95
    body = (tmp_path / "points.ply").read_bytes().partition(b"end_header\n")[2]
    points = np.frombuffer(body, [("at", "<f4", 3), ("normal", "<f4", 3), ("colour", "u1", 3)])
    pixels, z = VIEWS[2].camera.project(points["at"])
    inside = ((pixels > 0) & (pixels < (200, 150))).all(axis=1)
    x, y = pixels[inside].astype(int).T
    assert 0.7 < len(points) / depth.size < 1.6 and np.median(np.abs(z[inside] / VIEWS[2].depth[y, x] - 1)) < 0.005


def test_a_second_fit_replaces_the_first_and_nothing_else(clean, run, tmp_path):
    out, before = shutil.copytree(clean[1], tmp_path / "out"), contents(clean[0])
    (out / "notes.txt").write_text("mine")
    run("fit", clean[0], "-o", out, "--views", "1", "3", "--quality", "draft", "--steps", "4")
    assert [view.name for view in read_views(out)] == ["1.png", "3.png"]
    assert set(contents(out)) == {*contents(clean[1]), (out / "notes.txt").relative_to(out)}
    assert contents(clean[0]) == before


def test_nothing_of_the_users_is_overwritten(clean, refused, tmp_path):
    folder = shutil.copytree(clean[0], tmp_path / "input")
    before = contents(folder)
    assert "is the input" in refused("fit", folder, "-o", folder)
    assert "sparse/0" in refused("fit", clean[0], "-o", folder)
    assert "1.png" in refused("eval", clean[1], folder, "-o", folder / "images")
    assert "0.png" in refused("render", clean[1], "-o", folder / "images", "--cameras", folder)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--device", "tpu"], "--device"),
        (["--steps", "-1"], "--steps"),
        (["--size", "100000"], "--size"),
        (["--size", "big"], "--size"),
        (["--sise", "3"], "--sise"),
        (["--views", "0", "nine"], "nine"),
    ],
)
def test_a_wrong_option_is_one_line_and_writes_nothing(clean, refused, tmp_path, options, named):
    assert named in refused("fit", clean[0], "-o", tmp_path / "out", *options)
    assert not (tmp_path / "out").exists()


def test_an_output_under_a_plain_file_is_refused(clean, refused, tmp_path):
    (tmp_path / "file").touch()
    assert "is not a folder" in refused("fit", clean[0], "-o", tmp_path / "file/out")


def test_a_damaged_or_missing_scene_is_named(clean, refused, tmp_path):
    assert "does not exist" in refused("render", tmp_path, "-o", tmp_path / "out")
    (tmp_path / "scene.safetensors").write_bytes((clean[1] / "scene.safetensors").read_bytes()[:5000])
    assert "damaged" in refused("render", tmp_path, "-o", tmp_path / "out")


def loaded_by(code):
    script = f"import sys, contextlib\nwith contextlib.suppress(SystemExit):\n    {code}\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True, text=True).stdout.split()
    )


def test_help_loads_no_numerical_library():
    assert not loaded_by("from fewsplat.cli.main import main; main(['--help'])") & {"numpy", "numba", "torch"}


def test_the_core_imports_without_what_gpu_machines_lack():
    modules = loaded_by("import fewsplat.train.loop, fewsplat.scene.scene, fewsplat.depth.estimate")
    assert "numba" in modules and not modules & {"pycolmap", "poselib", "av", "viser", "torch"}


def test_the_demo_recovers_the_measured_depth(run, tmp_path):
    share = run("demo", "-o", tmp_path).splitlines()[-1].partition("%")[0]
    assert int(share) > 80 and (tmp_path / "flythrough.mp4").exists()


@pytest.mark.parametrize(
    ("name", "trained", "held_out", "floor"),
    [
        ("fountain", "0003 0005 0007", "0004 0006", 26),
        ("fern", "IMG_4027 IMG_4036 IMG_4045", "IMG_4026 IMG_4034 IMG_4042", 23),
    ],
)
def test_real_photos_look_right_from_new_viewpoints(data, name, trained, held_out, floor):
    scene = fewsplat.fit(data / "static" / name, views=trained.split())
    assert fewsplat.eval(scene, data / "static" / name, views=held_out.split())["psnr"] > floor


def test_a_switch_with_no_fixed_default_can_be_turned_on_or_off():
    flags = [], ["--densify"], ["--no-densify"]
    assert [parse("fit", "", ["in", "-o", "out", *flag])["densify"] for flag in flags] == [None, True, False]
