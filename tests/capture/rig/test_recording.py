"""Finding a rig's cameras, pairing their frames by time, and refusing what cannot be used."""

import shutil

import av
import numpy as np
import pytest
import raycast
import raycast_motion as moving
from PIL import Image

from fewsplat.capture.rig import sync
from fewsplat.capture.rig.layouts import find_feeds
from fewsplat.capture.rig.recording import load_recording
from fewsplat.capture.rig.sync import synchronised
from fewsplat.capture.settings import CaptureSettings
from fewsplat.pipeline.options import DepthOptions
from fewsplat.pipeline.recording import settled
from fewsplat.runtime.errors import InputError

PAIR = "cam0", "cam1"


def load(folder, **settings):
    return load_recording(folder, CaptureSettings(**settings))


def starts(recording):
    return [round(times[0], 1) for times in recording.times]


def test_unpadded_frame_numbers_are_in_order_among_clutter(tmp_path):
    moving.write(tmp_path, names=PAIR)
    for stray in "cam0/._1.png", "cam0/notes.txt", ".DS_Store":
        (tmp_path / stray).write_text("x")
    for time, frames in enumerate(load(tmp_path).instants(range(12))):
        assert [frame.time for frame in frames] == pytest.approx([time, time])
        assert np.array_equal(frames[0].photo.pixels, moving.frame("cam0", time).pixels)


def test_stray_pictures_among_frames_are_left_out_with_one_warning(tmp_path, caplog):
    moving.write(tmp_path, 8, 64, names=PAIR)
    for stray in "cam0/3.jpg", "cam1/3 copy.png", "cam1/preview.png":
        shutil.copy(tmp_path / "cam1/3.png", tmp_path / stray)
    recording = load(tmp_path)
    assert recording.indices.tolist() == [list(range(8))] * 2
    assert [path.stem for path in recording.tracks[1].feed.pictures] == list("12345678")
    assert caplog.messages == [
        "Left out cam0/3.jpg, cam1/3 copy.png, cam1/preview.png: not named like the other frames"
    ]


def test_a_depth_map_beside_each_frame_is_no_frame(tmp_path, caplog):
    for path in list(moving.write(tmp_path, 4, 64, names=PAIR).glob("cam?/*.png")):
        shutil.copy(path, path.with_stem(f"{path.stem}_depth"))
    assert load(tmp_path).indices.tolist() == [list(range(4))] * 2
    assert "Left out cam0/1_depth.png, " in caplog.text


def test_a_missing_frame_does_not_shift_the_later_ones(tmp_path):
    (moving.write(tmp_path, 6, names=PAIR) / "cam1/3.png").unlink()
    assert load(tmp_path).indices.tolist() == [[0, 1, 2, 3, 4, 5], [0, 1, -1, 2, 3, 4]]


def test_unequal_clips_are_paired_by_time(tmp_path):
    recording = load(moving.write(tmp_path, video=True, names=PAIR, times={"cam1": range(0, 8, 2)}))
    assert recording.indices[1].tolist() == [0, -1, 1, -1, 2, -1, 3, -1, -1, -1, -1, -1]
    assert recording.span == range(7) and recording.period == pytest.approx(1 / 30)


def test_frames_beside_a_video_take_its_rate(tmp_path):
    shutil.rmtree(moving.write(tmp_path, 6, 64, names=PAIR) / "cam1")
    moving.write_video(tmp_path / "cam1.mp4", [moving.still("cam1", 64).pixels] * 6, fps=50)
    assert load(tmp_path).indices.tolist() == [list(range(6))] * 2
    assert load(tmp_path, views=("cam0",)).period == pytest.approx(1 / 50)


@pytest.mark.parametrize("late", [None, "cam0", "cam3"])
def test_motion_shows_which_camera_started_late(tmp_path, late):
    recording = synchronised(load(moving.write(tmp_path, 24, 96, times={late: range(3, 24)})))
    assert starts(recording) == [3 * (name == late) for name in moving.ANGLES]


def test_a_black_lead_in_keeps_its_time_and_its_camera(tmp_path, caplog):
    moving.write(tmp_path, 24, 96, names=PAIR)
    for number in range(1, 13):
        Image.new("RGB", (96, 72)).save(tmp_path / f"cam1/{number}.png")
    recording = settled(load(tmp_path), DepthOptions())
    assert recording.indices.tolist() == [list(range(24)), [-1] * 12 + list(range(12, 24))]
    assert "black frames at the start: 12 of cam1" in caplog.text


def test_black_frames_in_mid_clip_cost_no_camera_move_no_clock_and_are_not_fitted(tmp_path, caplog):
    moving.write(tmp_path, 24, 96, names=("cam0", "cam3"))
    for name in "cam0/11", "cam3/16":
        Image.new("RGB", (96, 72)).save(tmp_path / f"{name}.png")
    recording = settled(load(tmp_path), DepthOptions())
    assert starts(recording) == [0, 0] and all(photo.pixels.any() for photo in recording.tracks[0].sample([9, 10]))
    assert [[f.camera for f in frames] for frames in recording.instants([9, 10, 15])] == [[0, 1], [1], [0]]
    assert "black frames of cam0, the first at frame 10" in caplog.text


def test_darkness_that_every_camera_saw_is_kept(tmp_path):
    for path in moving.write(tmp_path, 4, 64, names=PAIR).glob("cam?/3.png"):
        Image.new("RGB", (64, 48)).save(path)
    assert list(map(len, load(tmp_path).instants(range(4)))) == [2] * 4


def test_cameras_past_the_leaders_are_compared_with_those_alone(tmp_path, monkeypatch):
    compared, correlations = [], sync._correlations
    monkeypatch.setattr(sync, "_LEADERS", 2)
    monkeypatch.setattr(sync, "_correlations", lambda *given: compared.append(1) or correlations(*given))
    times = {"cam0": range(2, 24), "cam2": range(5, 24), "cam3": range(3, 24)}
    assert starts(synchronised(load(moving.write(tmp_path, 24, 96, times=times)))) == [2, 0, 5, 3]
    assert len(compared) == 1 + 2 * 2


@pytest.mark.parametrize(("related", "expected"), [(True, 7.5), (False, 0)])
def test_sound_gives_the_delay_only_if_it_is_the_same_sound(tmp_path, related, expected):
    moving.write(tmp_path, 2, video=True, names=PAIR)
    sound, noise = np.random.default_rng(0).normal(0, 0.1, (2, 24000)).astype(np.float32)
    for name, heard in ("cam0", sound[:20000]), ("cam1", (0.5 * related * sound + 0.3 * noise)[4000:]):
        moving.write_video(tmp_path / f"{name}.mp4", [moving.still(name).pixels] * 30, sound=heard)
    assert starts(synchronised(load(tmp_path))) == [0, expected]


@pytest.mark.parametrize(
    ("own", "heard", "late", "expected"),
    [
        ("start", None, 0.25, []),
        ("both", None, 0.25, []),
        (None, "hum", 0.25, []),
        ("both", "room", 0.25, [0, 0.25]),
        ("both", "room", 0, [0, 0]),
        (None, "clap", 1.5, [0, 1.5]),
    ],
)
def test_only_what_both_cameras_heard_gives_a_delay(monkeypatch, own, heard, late, expected):
    rng, time = np.random.default_rng(0), np.arange(48000) / 8000
    noise, beep = rng.normal(0, 1, len(time)), 0.3 * np.sin(2 * np.pi * 2700 * time[:32000]) * (time[:32000] < 0.12)
    clap = 0.3 * noise * (np.abs(time - 1.8) < 0.02)  # within the late camera's first second
    shared = {None: 0 * time, "hum": 0.05 * np.sin(2 * np.pi * 50 * time), "room": 0.002 * noise, "clap": clap}[heard]
    beeps = {None: 0, "start": beep, "both": beep + beep[::-1]}[own]
    sounds = [shared[round(start * 8000) :][:32000] + beeps + rng.normal(0, 0.002, 32000) for start in (0, late)]
    monkeypatch.setattr(sync, "_sound", lambda sound: sound)
    assert sync._by_sound(sounds) == expected


@pytest.mark.parametrize("fault", ["unknown codec", "damaged"])
def test_sound_that_does_not_decode_leaves_the_delay_to_motion(tmp_path, fault):
    moving.write(tmp_path, 2, 96, video=True, names=PAIR)
    sound = np.random.default_rng(0).normal(0, 0.1, 20000).astype(np.float32)
    for name, first in ("cam0", 0), ("cam1", 3):
        path = tmp_path / f"{name}.mp4"
        moving.write_video(path, [moving.frame(name, i, 96).pixels for i in range(first, 24)], sound=sound)
        data = bytearray(path.read_bytes())
        if fault == "damaged":
            with av.open(path) as file:
                for packet in filter(lambda packet: packet.size, file.demux(audio=0)):
                    data[packet.pos : packet.pos + packet.size] = b"\x55" * packet.size
        path.write_bytes(data if fault == "damaged" else data.replace(b"mp4a", b"zzzz").replace(b"esds", b"free"))
    assert starts(synchronised(load(tmp_path))) == [0, 3]


@pytest.mark.parametrize("layout", ["filed videos", "nested frames", "thumbnails", "mixed", "extracted"])
def test_every_layout_gives_the_same_cameras(tmp_path, layout):
    frames = moving.write(tmp_path / "frames", 3, 64, names=PAIR)
    root = moving.write(tmp_path / "in", 3, 64, video=True, names=PAIR)
    for name in PAIR:
        clip, picture = root / f"{name}.mp4", frames / name / "1.png"
        if layout == "filed videos":
            (root / name).mkdir()
            clip.rename(root / name / "GX010001.MP4")
        elif layout == "thumbnails":
            shutil.copy(picture, root / f"{name}.png"), shutil.copy(picture, root / "setup.png")
        elif layout == "extracted":
            (
                shutil.copytree(frames / name, root / name / "images"),
                shutil.copytree(frames / name, root / f"shots_{name}"),
            )
        elif layout == "nested frames" or name == "cam0":
            shutil.copytree(frames / name, root / name / ("" if layout == "mixed" else "images"))
            clip.unlink()
    recording = load(root)
    assert recording.posed and tuple(track.feed.stem for track in recording.tracks) == PAIR
    for name, frame in zip(PAIR, next(recording.instants([2])), strict=True):
        assert np.abs(frame.photo.pixels.astype(float) - moving.frame(name, 2, 64).pixels).mean() < 3


@pytest.mark.parametrize(
    "names",
    [
        "IMG_1.HEIC IMG_1.MOV IMG_2.HEIC IMG_2.MOV IMG_3.HEIC",
        "IMG_1.HEIC IMG_1.MOV IMG_2.JPG IMG_2.MOV",
        " ".join(["transforms_train.json", *(f"{p}/r_{i}.png" for p in ("train", "val", "test") for i in range(3))]),
        "a/images/1.png a/images/2.png a/transforms.json b/images/1.png b/images/2.png b/transforms.json",
        "images/1.png images/2.png images/3.png take1/a.mp4 take2/a.mp4",
        "clip.mp4 frames/1.png frames/2.png",
    ],
)
def test_live_photos_and_folders_of_scenes_are_no_recording(tmp_path, names):
    for name in names.split():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert not find_feeds(tmp_path)


def test_a_still_scene_in_subfolders_is_no_recording(tmp_path):
    views = raycast.views()
    named = [
        raycast.View(f"{'ab'[i // 2]}/{i % 2}{'ab'[i // 2]}.png", *list(vars(v).values())[1:])
        for i, v in enumerate(views)
    ]
    assert not find_feeds(raycast.write(tmp_path, named))


@pytest.mark.parametrize("folder", ["masks", "mask"])
def test_masks_beside_the_clips_are_used_with_a_warning(tmp_path, caplog, folder):
    (moving.write(tmp_path, 2, video=True, names=PAIR) / folder).mkdir()
    mask = np.tile(np.arange(160) >= 60, (120, 1))
    for name in PAIR:
        Image.fromarray(mask).save(tmp_path / f"{folder}/{name}.png")
    assert all(np.array_equal(next(track.read([1])).mask, mask) for track in load(tmp_path).tracks)
    assert caplog.text.count("Using the masks") == 1


def test_a_broken_video_is_named(tmp_path):
    path = moving.write(tmp_path, video=True, names=PAIR) / "cam1.mp4"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cam1\.mp4 cannot be read"):
        load(tmp_path)


def test_a_calibration_that_does_not_fit_shows_both_sides(tmp_path):
    moving.write(tmp_path, 2, video=True, names=PAIR)
    shutil.copy(tmp_path / "cam1.mp4", tmp_path / "cam7.mp4")
    with pytest.raises(InputError, match=r"cameras cam0\.png, cam1\.png, but .* holds cam0\.mp4, cam1\.mp4, cam7"):
        load(tmp_path)
    moving.write_video(tmp_path / "cam1.mp4", [np.zeros((90, 160, 3), np.uint8)] * 2)
    with pytest.raises(InputError, match=r"cam1\.mp4 is 160x90 but .* is 160x120"):
        load(tmp_path, views=PAIR)
