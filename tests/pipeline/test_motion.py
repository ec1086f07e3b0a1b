"""A ray-cast recording through fit, eval, render and export."""

import copy
import json
import shutil
import sys
from contextlib import suppress
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
import raycast
import raycast_motion as moving
from PIL import Image

import fewsplat
from fewsplat.capture.rig import sync, tripod
from fewsplat.capture.rig.recording import Track
from fewsplat.depth.mono.maps import MonoMap
from fewsplat.evaluate.metrics import psnr
from fewsplat.evaluate.recording import Score
from fewsplat.pipeline import geometry
from fewsplat.pipeline.motion import with_motion
from fewsplat.pipeline.options import FitOptions
from fewsplat.runtime import kept
from fewsplat.runtime.journal import Journal
from fewsplat.train import loop
from fewsplat.train.motion import blocks, monocular, segments
from fewsplat.train.step import Trainer

OPTIONS = {"views": moving.TRAINED, "mono": "none"}
HELD_OUT = moving.still("cam2").camera


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recording")
    scene = fewsplat.fit(moving.write(folder / "in", 16), folder / "out", **OPTIONS)
    return folder, scene, fewsplat.eval(folder / "out", folder / "in", folder / "eval")


def ball(time):
    return moving.frame("cam2", time).depth != moving.still("cam2").depth


def ball_psnr(scene, time):
    return psnr(scene.render(HELD_OUT, time).pixels, moving.frame("cam2", time).pixels, ball(time))


def test_a_new_camera_sees_the_ball_move_over_a_steady_background(fitted):
    folder, scene, metrics = fitted
    frozen = fewsplat.eval(scene.at(0), folder / "in")
    assert list(metrics["views"]) == ["cam2"] and metrics["views"]["cam2"]["frames"] == 16
    assert metrics["psnr"] > 28 and metrics["psnr_moving"] > max(24, frozen["psnr_moving"] + 8)
    assert metrics["shimmer"] < 0.3 / 255 and metrics["flicker"] < frozen["flicker"]
    assert metrics["ssim"] < metrics["ssim_range_2"] < 1
    assert json.loads((folder / "eval/metrics.json").read_text()) == metrics


def test_the_ball_is_in_its_place_between_frames_too(fitted):
    for time in 2.5, 9.5:
        depth = fitted[1].render(HELD_OUT, time).depth
        assert np.median(np.abs(depth / moving.frame("cam2", time).depth - 1)[ball(time)]) < 0.02
        assert ball_psnr(fitted[1], time) > 23


def test_render_and_export_give_the_frame_asked_for(fitted, tmp_path):
    folder, scene, _ = fitted
    expected = scene.render(HELD_OUT, 11).pixels
    fewsplat.render(folder / "out", tmp_path / "pictures", folder / "in", frame=11)
    assert psnr(np.asarray(Image.open(tmp_path / "pictures/cam2.png")), expected) > 60
    fewsplat.export(folder / "out", tmp_path / "frames")
    times = json.loads((tmp_path / "frames/times.json").read_text())
    assert len(times) == 16 and times["time_00011.ply"] == pytest.approx(11 / 30)
    assert psnr(fewsplat.Scene.load(tmp_path / "frames/time_00011.ply").render(HELD_OUT).pixels, expected) > 60
    assert (
        psnr(fewsplat.Scene.load(folder / "out/scene.ply").render(HELD_OUT).pixels, scene.render(HELD_OUT).pixels) > 60
    )
    with pytest.raises(fewsplat.InputError, match="give 0 to 15"):
        fewsplat.render(scene, tmp_path / "late", frame=16)


def test_a_fly_through_plays_the_clip_unless_a_frame_is_named(fitted, tmp_path):
    def tenth(**options):
        with av.open(fewsplat.render(fitted[1], tmp_path, **options)[0]) as file:
            return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)][10]

    playing = tenth()
    assert psnr(playing, tenth(frame=10)) > 8 + psnr(playing, tenth(frame=0))


def test_one_cameras_video_is_not_scored_as_photos(fitted, tmp_path):
    moving.write_video(tmp_path / "cam2.mp4", [moving.still("cam2").pixels] * 2)
    with pytest.raises(fewsplat.InputError, match="--views cam2"):
        fewsplat.eval(fitted[1], tmp_path / "cam2.mp4")


def test_a_late_camera_is_found_and_frames_keep_their_numbers(fitted, tmp_path, caplog):
    moving.write(tmp_path, 16, video=True, times={"cam0": range(3, 16)})
    scene = fewsplat.fit(tmp_path, **OPTIONS)
    assert "cam0.mp4 by 3.0 frames" in caplog.text and scene.frames == 16
    assert ball_psnr(scene, 9) > ball_psnr(fitted[1], 9) - 1.5


def test_unequal_clips_are_fitted_over_their_shared_span(tmp_path, caplog):
    moving.write(tmp_path, 14, video=True, names=("cam1", "cam3"), times={"cam3": range(0, 12, 2)})
    scene = fewsplat.fit(tmp_path, mono="none")
    assert "Using frames 0 to 10" in caplog.text and scene.frames == 11
    assert ball_psnr(scene, 7) > 20  # only one camera has this frame


def test_frames_that_every_camera_dropped_keep_their_time(tmp_path):
    moving.write(tmp_path, 16, 96, names=("cam1", "cam3"))
    for path in tmp_path.glob("cam?/[5-9].png"):
        path.unlink()
    scene = fewsplat.fit(tmp_path, mono="none", steps=200)
    assert scene.frames == 16 and ball_psnr(scene, 12) > 19


def test_a_keyframe_gives_way_where_one_of_two_cameras_went_black(tmp_path):
    moving.write(tmp_path, 9, 96, names=("cam1", "cam3"))
    Image.new("RGB", (96, 72)).save(tmp_path / "cam3/5.png")
    scene = fewsplat.fit(tmp_path, mono="none", steps=200, keyframe_gap=3)
    assert ball_psnr(scene, 4) > 19 and np.isin(np.rint(scene.motion.blocks[0].times), (3, 4, 5)).mean() > 0.2


def test_what_lies_still_for_most_of_the_clip_leaves_no_ghost(tmp_path):
    scene = fewsplat.fit(
        moving.write(tmp_path, times=dict.fromkeys(moving.ANGLES, [0] * 11 + [4, 8, 12, 16, 20])), **OPTIONS
    )
    assert psnr(scene.render(HELD_OUT, 15).pixels, moving.frame("cam2", 20).pixels, ball(0)) > 26
    assert psnr(scene.render(HELD_OUT, 3).pixels, moving.frame("cam2", 0).pixels, ball(0)) > 23


def test_a_recording_in_which_nothing_moves_is_its_background(tmp_path):
    moving.write(tmp_path / "in", times=dict.fromkeys(moving.ANGLES, [0] * 3))
    fewsplat.fit(tmp_path / "in", tmp_path / "out", steps=20, **OPTIONS)
    scene = fewsplat.Scene.load(tmp_path / "out")
    assert scene.frames == 3 and scene.motion.count == 0 and ball_psnr(scene, 0) > 20


def test_a_camera_that_is_not_fixed_is_refused(tmp_path, monkeypatch):
    for path in (moving.write(tmp_path, 8) / "cam1").iterdir():
        Image.fromarray(np.roll(np.asarray(Image.open(path)), 2 * int(path.stem) - 10, axis=1)).save(path)
    with pytest.raises(fewsplat.InputError, match="cam1 keeps moving"):
        fewsplat.fit(tmp_path, **OPTIONS)
    monkeypatch.setattr(tripod, "_shift", lambda *_: None)  # as when it moves too fast to follow
    with pytest.raises(fewsplat.InputError, match=r"nothing stays still in .*cam1"):
        fewsplat.fit(tmp_path, **OPTIONS)


def test_a_rig_without_calibration_is_solved(fitted, tmp_path):
    shutil.copytree(fitted[0] / "in", tmp_path / "in", ignore=shutil.ignore_patterns("sparse"))
    metrics = fewsplat.eval(fewsplat.fit(tmp_path / "in", **OPTIONS), fitted[0] / "in")
    assert metrics["aligned_test_poses"] and metrics["psnr"] > 25 and metrics["psnr_moving"] > 21


def test_eval_notices_that_the_rig_was_calibrated_again(fitted, tmp_path):
    stills = map(moving.still, moving.ANGLES)
    moved = [replace(v, name=f"{v.name}.png", camera=v.camera.rebased(np.array([3.0, 1, -2]), 0.4)) for v in stills]
    shutil.copytree(fitted[0] / "in", tmp_path / "in", ignore=shutil.ignore_patterns("sparse"))
    (raycast.write(tmp_path / "model", moved) / "sparse").rename(tmp_path / "in/sparse")
    metrics = fewsplat.eval(fitted[1], tmp_path / "in")
    assert metrics["psnr"] > fitted[2]["psnr"] - 0.5
    assert metrics["aligned_test_poses"] and not fitted[2]["aligned_test_poses"]


def test_a_wrong_monocular_prior_is_left_out_with_one_warning_for_all_keyframes(fitted, monkeypatch, caplog):
    wrong = MonoMap(cv2.resize(np.random.default_rng(0).random((9, 9), np.float32) + 1, (160, 120)), "disparity")
    for module in geometry, monocular:
        monkeypatch.setattr(module, "open_source", lambda *_: lambda photo: wrong)
    scene = fewsplat.fit(fitted[0] / "in", **OPTIONS)
    assert caplog.text.count("At keyframes") == 1 and ball_psnr(scene, 9) > ball_psnr(fitted[1], 9) - 0.5


@pytest.fixture(scope="module")
def cut(fitted):
    """Options that make three quick segments while the fixture lasts, and the scene from them."""
    options = OPTIONS | {"steps": 300, "size": 96, "keyframe_gap": 2}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(segments, "KEYFRAMES", 3)
        yield options, fewsplat.fit(fitted[0] / "in", **options)


def same_motion(a, b):
    a, b = a.motion.arrays(), b.motion.arrays()
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_segments_fitted_apart_and_backwards_give_the_same_scene_and_each_is_shown(fitted, cut, monkeypatch):
    def backwards(function, jobs):
        return [copy.deepcopy(function)(copy.deepcopy(job)) for job in list(jobs)[::-1]][::-1]

    def watched(*arguments):
        return with_motion(*arguments[:5], lambda snapshot: shown.append(snapshot()))

    shown = []
    monkeypatch.setattr(segments, "spread", backwards)
    monkeypatch.setattr(sys.modules["fewsplat.pipeline.fit"], "with_motion", watched)
    assert same_motion(fewsplat.fit(fitted[0] / "in", **cut[0]), cut[1])
    assert [sum(len(b.times) > 0 for b in s.motion.blocks) for s in shown] == [0, 1, 2, 3]
    assert {scene.frames for scene in shown} == {16}


def test_the_ball_does_not_jump_where_segments_join(cut):
    for block in cut[1].motion.blocks[1:]:
        join = block.frames.start - 0.5
        before, after, later = (cut[1].render(HELD_OUT, join + step).pixels for step in (-1e-3, 0, 1))
        assert psnr(before, after) > psnr(after, later) + 6


def test_an_interrupted_fit_resumes_inside_its_segment(fitted, cut, tmp_path, monkeypatch, caplog):
    def interrupt(self, view, *rest, step=Trainer.step):
        if view.time > 7 and len(self.losses) > 50:
            raise KeyboardInterrupt
        step(self, view, *rest)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(Trainer, "step", interrupt)
        fewsplat.fit(fitted[0] / "in", tmp_path, **cut[0])
    measured, measure = [], blocks.moving_depth
    monkeypatch.setattr(blocks, "moving_depth", lambda *given: measured.append(1) or measure(*given))
    with caplog.at_level("INFO"):
        resumed = fewsplat.fit(fitted[0] / "in", tmp_path, **cut[0])
    assert "Resuming from frame 4" in caplog.text and "Resuming from step 5" in caplog.text
    assert len(measured) == len(resumed.motion.blocks[2].frames) // 2  # only the last segment's keyframes
    assert same_motion(resumed, cut[1]) and not list(tmp_path.rglob("checkpoint*"))


def test_clocks_and_background_that_are_cut_short_again_and_again_decode_no_frame_twice(tmp_path, monkeypatch):
    def found(state):
        result = geometry.find_geometry(tmp_path / "in", FitOptions(mono="none"), Journal(), state)
        return [*result.recording.times, *(photo.pixels for photo in result.capture.photos)]

    def counted(self, indices, read=Track.read):
        return (decoded.append(1) or photo for photo in read(self, indices))

    def dying(path, value, write=kept.write_record):
        write(path, value)
        written.append(path)
        if len(written) % 7 == 0:
            raise KeyboardInterrupt

    moving.write(tmp_path / "in", 24, 96, video=True, names=("cam0", "cam3"), times={"cam0": range(3, 24)})
    monkeypatch.setattr(Track, "read", counted)
    monkeypatch.setattr(sync, "_RUN", 4)
    decoded, written, resumed = [], [], None
    unbroken, once = found(None), len(decoded)
    monkeypatch.setattr(kept, "UNKEPT_SECONDS", 0)
    monkeypatch.setattr(kept, "write_record", dying)
    while resumed is None:
        with suppress(KeyboardInterrupt):
            resumed = found(tmp_path)
    assert len(written) > 70 and len(decoded) == 2 * once
    assert resumed[0][0] == pytest.approx(3) and all(map(np.array_equal, resumed, unbroken))


def test_flicker_counts_change_that_the_camera_did_not_see():
    still = np.full((32, 32, 3), 100, np.uint8)
    score = Score(still)
    for render in still + 5, still + 5, still - 5:
        score.add(render, still, None)
    assert score.summary()["flicker"] == pytest.approx(5 / 255) == score.summary()["shimmer"]
    assert "psnr_moving" not in score.summary()
