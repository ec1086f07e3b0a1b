"""Kills, reruns, full disks and runs side by side."""

import errno
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import raycast
import raycast_motion as moving
from PIL import Image

import fewsplat
from fewsplat.capture import video
from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.stereo import groups, patchmatch
from fewsplat.pipeline import batch, fit
from fewsplat.pipeline.stages import Stages
from fewsplat.runtime import kept
from fewsplat.runtime.journal import Journal
from fewsplat.scene.flight import write_video
from fewsplat.train import loop

VIEWS = "--views", "0", "2", "4"
DIE = """
import os, sys
from fewsplat.cli.main import main
from fewsplat.train import loop

loop.CHECKPOINT_SECONDS, left = 0, int(sys.argv[1])

def watch(event, arguments):
    global left
    if event == "os.rename" and sys.argv[2] in os.fspath(arguments[1]) and "numba" not in os.fspath(arguments[1]):
        left -= 1
        if not left:
            os._exit(9)

sys.addaudithook(watch)
main(sys.argv[3:])
"""


def scene_bytes(out):
    return (out / "scene.safetensors").read_bytes()


def pictures(out):
    return re.search("<h3>.*</section>", (out / "report.html").read_text(), re.DOTALL)[0]


def test_a_run_killed_again_and_again_ends_as_an_unbroken_one(clean, run, tmp_path):
    command = ["fit", str(clean[0]), "-o", str(tmp_path), *VIEWS]
    for count, name in (40, "checkpoint"), (1, "draft"), (1, str(tmp_path / "scene.safetensors")):
        assert subprocess.run([sys.executable, "-c", DIE, str(count), name, *command]).returncode == 9
    printed = run(*command)
    steps = json.loads((clean[1] / "report.json").read_text())["steps"]
    assert "Reusing the depth" in printed and f"Resuming from step {steps}" in printed
    assert scene_bytes(tmp_path) == scene_bytes(clean[1])
    assert not [*tmp_path.rglob("*partial*"), *tmp_path.rglob("checkpoint*"), *tmp_path.rglob("draft")]


def test_stages_that_are_cut_short_again_and_again_do_no_job_twice(tmp_path, monkeypatch):
    views, written, write = raycast.views(4, step=5.0), [], kept.write_record
    folder = raycast.write(tmp_path / "input", views, cameras=False)
    (tmp_path / "maps").mkdir()
    for view in views:
        np.save(tmp_path / "maps" / view.name.replace("png", "npy"), view.depth)
    monkeypatch.setattr(groups, "PIXELS", 0)
    fit_to = partial(fewsplat.fit, folder, mono=str(tmp_path / "maps"), steps=2)
    fit_to(tmp_path / "unbroken")

    def dying(path, value):
        write(path, value)
        written.append(path.name)
        if len(written) % 14 == 0 or re.match(r"(seeds|report)-\w+-0-1", path.name):
            raise KeyboardInterrupt

    monkeypatch.setattr(kept, "UNKEPT_SECONDS", 0)
    monkeypatch.setattr(kept, "write_record", dying)
    monkeypatch.setattr(patchmatch, "RUN_PIXELS", 70_000)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    while not (tmp_path / "out/report.json").exists():
        with suppress(KeyboardInterrupt):
            fit_to(tmp_path / "out")
        assert len(set(written)) == len(written)
    assert min(sum(name.startswith(stage) for name in written) for stage in ("cameras", "depth")) > 15
    assert sum(name.split("-")[2:4] == ["0", "0"] for name in written if name.startswith("depth")) > 4  # coarsest level
    assert [sum(name.startswith(stage) for name in written) for stage in ("seeds", "report")] == [8, 4]
    assert scene_bytes(tmp_path / "out") == scene_bytes(tmp_path / "unbroken")
    assert pictures(tmp_path / "out") == pictures(tmp_path / "unbroken")
    assert not list((tmp_path / "out/.fewsplat").glob("*-*"))


def test_a_point_cloud_that_is_cut_short_is_fused_once(clean, tmp_path, monkeypatch):
    written, write, depth_to = [], kept.write_record, partial(fewsplat.estimate_depth, clean[0], views=VIEWS[1:])
    depth_to(tmp_path / "unbroken")

    def dying(path, value):
        write(path, value)
        if path.name.startswith("report"):
            written.append(path.name)
            raise KeyboardInterrupt

    monkeypatch.setattr(kept, "UNKEPT_SECONDS", 0)
    monkeypatch.setattr(kept, "write_record", dying)
    for _ in range(7):
        with suppress(KeyboardInterrupt):
            depth_to(tmp_path / "out")
    assert len(set(written)) == len(written) == 6
    assert (tmp_path / "out/points.ply").read_bytes() == (tmp_path / "unbroken/points.ply").read_bytes()
    assert pictures(tmp_path / "out") == pictures(tmp_path / "unbroken")


def test_a_video_that_is_cut_short_again_and_again_is_decoded_once(tmp_path, monkeypatch):
    wide, path = raycast.views(1, 640, 200)[0].pixels, tmp_path / "a.mp4"
    write_video(path, (wide[40:160, x : x + 160].copy() for x in range(0, 400, 2)))
    unbroken, written, write = load_capture(path, CaptureSettings()).photos, [], kept.write_record

    def dying(path, value):
        write(path, value)
        written.append(path.name)
        if len(written) % 3 == 0:
            raise KeyboardInterrupt

    def photos():
        with Journal() as journal:
            return load_capture(path, CaptureSettings(), Stages(tmp_path, (), journal, slow_only=True).run).photos

    monkeypatch.setattr(kept, "UNKEPT_SECONDS", 0)
    monkeypatch.setattr(kept, "write_record", dying)
    monkeypatch.setattr(video, "STRETCH", 25)
    for _ in range(30):
        with suppress(KeyboardInterrupt):
            if photos():
                break
    assert len(set(written)) == len(written) == 8 + len(unbroken)
    monkeypatch.setattr(video, "opened", None)
    for ours, theirs in zip(photos(), unbroken, strict=True):
        assert (ours.name, ours.device) == (theirs.name, theirs.device) and (ours.pixels == theirs.pixels).all()


def test_a_batch_outlives_a_bad_scene_and_goes_on_after_the_last_finished_one(clean, refused, tmp_path, monkeypatch):
    def third_dies(source, *arguments, **options):
        begun.append(source.name)
        if len(begun) == 3:
            raise KeyboardInterrupt
        return fewsplat.fit(source, *arguments, **options)

    begun, sources = [], [tmp_path / name for name in ("a", "bad", "c")]
    shutil.copytree(clean[0], sources[0]), sources[1].mkdir(), shutil.copytree(clean[0], sources[2])
    monkeypatch.setattr(kept, "UNKEPT_SECONDS", 0)
    monkeypatch.setattr(batch, "fit", third_dies)
    command = "batch", *sources, "-o", tmp_path / "out", "--views", "0", "2", "--steps", "2"
    assert "Interrupted" in refused(*command)
    assert "1 of 3 scenes failed (bad)" in refused(*command) and begun == ["a", "bad", "c", "c"]
    begun.clear()
    assert "Interrupted" in refused(*command)
    shutil.rmtree(tmp_path / "out/a")
    assert "failed" in refused(*command) and begun[3:] == ["a", "c"]
    assert scene_bytes(tmp_path / "out/a") == scene_bytes(tmp_path / "out/c")
    assert "both be written" in refused("batch", sources[0], sources[0], "-o", tmp_path / "out")
    assert "one scene" in refused(*command, "--masks", tmp_path)


def test_stages_are_reused_only_while_their_inputs_stay_the_same(clean, run, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "UNKEPT_SECONDS", 0)
    folder, out = shutil.copytree(clean[0], tmp_path / "input"), tmp_path / "out"
    command = "fit", folder, "-o", out, *VIEWS, "--unposed", "--steps"
    run(*command, "6")
    first, left_by_a_kill = scene_bytes(out), out / ".fewsplat/cameras-0-0-0.safetensors"
    left_by_a_kill.touch()
    assert run(*command, "3").count("Reusing") == 3 and not left_by_a_kill.exists()
    assert run(*command, "6").count("Reusing") == 3 and scene_bytes(out) == first
    assert "Reusing" not in run(*command, "3", "--size", "150")
    Image.fromarray(np.asarray(Image.open(folder / "images/2.png")) // 2).save(folder / "images/2.png")
    assert "Reusing" not in run(*command, "3", "--size", "150")


def test_a_recordings_clock_and_background_are_reused_until_a_frame_changes(run, tmp_path):
    folder, out = moving.write(tmp_path / "input", 4, width=96, names=moving.TRAINED), tmp_path / "out"
    command = "fit", folder, "-o", out, "--steps", "6"
    run(*command)
    first = scene_bytes(out)
    assert run(*command).count("Reusing") == 3 and scene_bytes(out) == first
    Image.fromarray(moving.frame("cam1", 9, 96).pixels).save(folder / "cam1/3.png")
    assert "Reusing the background" not in run(*command)


def test_a_full_disk_leaves_the_last_result_whole(clean, refused, tmp_path, monkeypatch):
    def full(path, *_):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    out = shutil.copytree(clean[1], tmp_path / "out")
    monkeypatch.setattr(fit, "write_report", full)
    assert "No space left" in refused("fit", clean[0], "-o", out, *VIEWS, "--steps", "2")
    assert scene_bytes(out) == scene_bytes(clean[1]) and not (out / ".fewsplat/draft").exists()


def test_two_runs_on_one_folder_leave_one_whole_result(clean, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(
                lambda views: fewsplat.fit(clean[0], tmp_path, views=views, steps=2), (["0", "2"], ["1", "3", "4"])
            )
        )
    counts = [len(fewsplat.Scene.load(tmp_path / name).gaussians) for name in ("scene.safetensors", "scene.ply")]
    assert counts == 2 * [json.loads((tmp_path / "report.json").read_text())["gaussians"]]
