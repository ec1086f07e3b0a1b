"""Results among the user's own files: neither is lost, and neither passes for the other."""

import json
import shutil

import av
import numpy as np
import pytest
import raycast
from PIL import Image

import fewsplat
from fewsplat.capture.load import list_views
from fewsplat.evaluate.metrics import psnr
from fewsplat.pipeline.output import Output
from fewsplat.viewer.paths import write_path

QUICK = "--views", "0", "2", "--steps", "1", "--size", "64"


@pytest.fixture
def out(clean, tmp_path):
    """A copy with new times, as `cp -r` makes."""
    return shutil.copytree(clean[1], tmp_path / "out", copy_function=shutil.copy)


@pytest.mark.parametrize("name", ["scene.ply", "sparse/0/cameras.bin", "sparse/0/project.ini"])
def test_a_result_that_the_user_changed_or_added_to_is_theirs(clean, out, refused, run, name):
    (out / name).write_text("mine")
    assert name in refused("fit", clean[0], "-o", out, *QUICK) and (out / name).read_text() == "mine"
    (out / name).unlink()
    (out / "sparse/0/.DS_Store").touch()
    run("fit", clean[0], "-o", out, *QUICK)


def test_a_file_that_appears_during_the_run_is_kept(tmp_path):
    with pytest.raises(fewsplat.InputError, match=r"a\.txt"), Output(tmp_path, ["a.txt"]).writing() as draft:
        (draft / "a.txt").write_text("ours"), (tmp_path / "a.txt").write_text("mine")
    assert (tmp_path / "a.txt").read_text() == "mine"


def test_a_ledger_of_names_alone_is_taken_over_and_an_empty_one_claims_nothing(clean, out, run, refused):
    ledger = out / ".fewsplat/written.json"
    ledger.write_text(json.dumps(list(json.loads(ledger.read_text()))))
    run("fit", clean[0], "-o", out, *QUICK)
    (out / "scene.ply").write_text("mine")
    assert "scene.ply" in refused("fit", clean[0], "-o", out, *QUICK)
    ledger.write_text("")
    assert "did not write" in refused("fit", clean[0], "-o", out, *QUICK)


def test_a_shorter_series_leaves_none_of_a_longer_one_but_the_users(tmp_path):
    for count in 4, 2:
        with Output(tmp_path, names := [f"time_{i}.ply" for i in range(count)]).writing("time_*.ply") as draft:
            for name in names:
                (draft / name).write_text(str(count))
        (tmp_path / "time_3.ply").write_text("mine")
    assert [file.read_text() for file in sorted(tmp_path.glob("*.ply"))] == ["2", "2", "mine"]


def test_a_shorter_camera_path_replaces_a_longer_one(out, run, tmp_path):
    for name, count in ("1", 3), ("2", 2):
        write_path(out / "camera-paths" / name, [raycast.arc_camera(0, 32, 24)] * count)
        run("render", out, "-o", tmp_path / "frames", "--cameras", out / "camera-paths" / name)
    assert sorted(file.name for file in tmp_path.glob("frames/*.png")) == ["00000.png", "00001.png"]


def test_depth_joins_a_fit_only_with_the_same_cameras(clean, out, run, refused):
    command = "depth", clean[0], "-o", out, "--views", "0", "2"
    assert "holds a fit" in refused(*command) and "holds a fit" in refused(*command, "4", "--unposed")
    run(*command, "4")


def test_a_fit_joins_depth_maps_only_in_their_world(clean, run, refused, tmp_path):
    run("depth", clean[0], "-o", tmp_path, "--views", "0", "2", "4", "--size", "64")
    model, command = (tmp_path / "sparse/0/images.bin").read_bytes(), ("fit", clean[0], "-o", tmp_path)
    for other in ("--views", "1", "3", "--size", "64"), ("--views", "0", "2", "4", "--unposed"):
        assert "holds depth maps" in refused(*command, *other)
    assert (tmp_path / "sparse/0/images.bin").read_bytes() == model
    run(*command, *QUICK)


def test_exported_cameras_replace_only_exported_cameras(out, run, refused, tmp_path):
    path = tmp_path / "transforms.json"
    run("export", out, "-o", path), run("export", out, "-o", path)
    path.write_text(mine := json.dumps({"frames": []}))
    assert "exists" in refused("export", out, "-o", path) and path.read_text() == mine


def test_an_export_goes_through_a_link(out, run, tmp_path):
    (tmp_path / "link.ply").symlink_to(tmp_path / "served.ply")
    run("export", out, "-o", tmp_path / "link.ply")
    assert (tmp_path / "served.ply").read_bytes() == (out / "scene.ply").read_bytes()


@pytest.mark.parametrize("place", ["", "images", "images/day2", "day2"])
def test_renders_neither_hide_photos_nor_pass_for_them(out, run, tmp_path, place):
    root, photos = tmp_path / "input", ["images/day1/a", "images/day2/b"] if "/" in place else ["a", "b"]
    for name in photos:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(raycast.views(1)[0].pixels).save(root / f"{name}.png")
    run("render", out, "-o", root / place, "--cameras", out)
    assert list_views(root) == ["a", "b"]


@pytest.mark.parametrize("place", ["", "images"])
def test_renders_alone_are_an_input(out, run, tmp_path, place):
    run("render", out, "-o", tmp_path / "input" / place, "--cameras", out)
    assert list_views(tmp_path / "input") == ["0", "2", "4"]


def test_a_name_that_ends_in_mp4_gives_that_video_and_replaces_none(out, run, refused, tmp_path):
    model = raycast.write(tmp_path / "path", views := raycast.views(2, 101, 75))
    run("render", out, "-o", tmp_path / "film.mp4", "--cameras", model)
    with av.open(tmp_path / "film.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert all(psnr(frame, view.pixels[:74, :100]) > 24 for frame, view in zip(frames, views, strict=True))
    assert "exists" in refused("render", out, "-o", tmp_path / "film.mp4")


def test_a_tilde_is_the_home_folder_and_never_a_new_one(clean, run, refused, tmp_path, monkeypatch):
    shutil.copytree(clean[0], (home := tmp_path / "home") / "photos")
    monkeypatch.setenv("HOME", str(home)), monkeypatch.chdir(tmp_path)
    run("fit", "~/photos", "--output=~/out", *QUICK)
    run("render", "~/out", "--output=~/frames", "--cameras=~/out")
    fewsplat.Scene.load("~/out").export("~/a.spz")
    fewsplat.batch(["~/photos"], "~/all", views=["0", "2"], steps=1, size=64)
    assert all((home / name).is_file() for name in ("frames/0.png", "a.spz", "all/photos/scene.ply"))
    assert f"{home}/absent" in refused("depth", "~/photos", "-o", "~/d", "--mono=~/absent")
    run("export", "~/out", "-o", "~old.ply")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["home", "~old.ply"]


def test_python_takes_numpys_numbers_and_arrays(clean, tmp_path):
    plain = fewsplat.fit(clean[0], views=["0", "2"], seed=1, steps=2, size=64)
    scene = fewsplat.fit(clean[0], views=np.array([0, 2]), seed=np.int64(1), steps=np.int32(2), size=np.int64(64))
    assert np.array_equal(scene.gaussians.means, plain.gaussians.means)
    with pytest.raises(fewsplat.InputError, match="safetensors"):
        scene.save(tmp_path / "scene.ply")
