"""Each rig format, written here from its description, gives the ray caster's cameras."""

import shutil

import cv2
import numpy as np
import pytest
import raycast_motion as moving
from damage import assert_sound_or_refused
from scipy.spatial.transform import Rotation

from fewsplat.capture.rig.calibration import read_toml
from fewsplat.capture.rig.recording import load_recording
from fewsplat.capture.settings import CaptureSettings
from fewsplat.runtime.errors import InputError

NAMES = "cam0", "cam1", "cam3"
CAMERAS = [moving.still(name).camera for name in NAMES]
BEND = [-0.1, 0.02, 0.001, -0.002, 0.01]


def opencv(camera):
    return camera.intrinsics - [[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]]


def easymocap(folder):
    inner, outer = (cv2.FileStorage(str(folder / f"{p}tri.yml"), cv2.FILE_STORAGE_WRITE) for p in ("in", "ex"))
    inner.write("names", [f"{i:02d}" for i in range(3)])
    (folder / "images").mkdir()
    for i, (name, c) in enumerate(zip(NAMES, CAMERAS, strict=True)):
        (folder / name).rename(folder / f"images/{i:02d}")
        inner.write(f"K_{i:02d}", opencv(c))
        inner.write(f"dist_{i:02d}", np.zeros((1, 5)))
        outer.write(f"R_{i:02d}", Rotation.from_matrix(c.rotation).as_rotvec()[:, None])
        outer.write(f"T_{i:02d}", c.translation[:, None].copy())
    inner.release(), outer.release()


def technicolor(folder):
    lines = ["f cu cv ar sk qw qx qy qz tx ty tz"]
    for i, (name, c) in enumerate(zip(NAMES, CAMERAS, strict=True)):
        for path in (folder / name).iterdir():
            path.rename(folder / f"Ball_undist_{int(path.stem):05d}_{i:02d}.png")
        turn = Rotation.from_matrix(c.rotation).as_quat()[[3, 0, 1, 2]]
        lines.append("  ".join(map(str, [c.fx, c.cx - 0.5, c.cy - 0.5, 1, 0, *turn, *c.translation])))
    (folder / "cameras_parameters.txt").write_text("\r\n".join(lines) + "\r\n\r\n")


def anipose(folder, bend=(0, 0, 0, 0)):
    tables = [
        f'[cam_{i}]\nname = "cam_0{name[-1]}"\nsize = [160.0, 120.0]\nmatrix = {opencv(c).tolist()}\n'
        f"distortions = {list(bend)}\nrotation = {Rotation.from_matrix(c.rotation).as_rotvec().tolist()}\n"
        f"translation = {c.translation.tolist()}\n"
        for i, (name, c) in enumerate(zip(NAMES, CAMERAS, strict=True))
    ]
    (folder / "Calib.toml").write_text("".join(tables) + "[metadata]\nerror = 0.0\n", "utf-8-sig")


def n3dv(folder):
    blocks = [np.c_[c.rotation[1], c.rotation[0], -c.rotation[2], c.centre, (120, 160, c.fx)] for c in CAMERAS]
    np.save(folder / "poses_bounds.npy", [[*block.ravel(), 1, 9] for block in blocks])


@pytest.mark.parametrize("write", [easymocap, technicolor, anipose, n3dv])
def test_the_format_gives_the_cameras(tmp_path, write):
    shutil.rmtree(moving.write(tmp_path, 3, names=NAMES, video=write is n3dv) / "sparse")
    write(tmp_path)
    recording = load_recording(tmp_path, CaptureSettings())
    assert recording.posed and recording.span == range(3)
    for track, true in zip(recording.tracks, CAMERAS, strict=True):
        found = track.first.camera
        assert found.cam_from_world == pytest.approx(true.cam_from_world, abs=1e-6)
        centre = (80, 60) if write is n3dv else (true.cx, true.cy)
        assert (found.fx, found.fy, found.cx, found.cy) == pytest.approx((true.fx, true.fy, *centre))


@pytest.mark.parametrize("views", [(), ("cam1", "cam2")])
def test_cameras_counted_from_one_are_not_paired_with_clips_counted_from_zero(tmp_path, views):
    shutil.rmtree(moving.write(tmp_path, 2, names=("cam0", "cam1", "cam2")) / "sparse")
    anipose(tmp_path)
    path = tmp_path / "Calib.toml"
    path.write_bytes(path.read_bytes().replace(b"cam_01", b"cam_02").replace(b"cam_00", b"cam_01"))
    with pytest.raises(InputError, match="name each clip as its camera, or pass"):
        load_recording(tmp_path, CaptureSettings(views))


def test_a_toml_in_utf16_is_refused(tmp_path):
    shutil.rmtree(moving.write(tmp_path, 2, names=NAMES) / "sparse")
    anipose(tmp_path)
    path = tmp_path / "Calib.toml"
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    with pytest.raises(InputError, match=r"Calib\.toml cannot be used: it is not UTF-8"):
        load_recording(tmp_path, CaptureSettings())


def test_every_frame_is_undistorted_as_opencv_would(tmp_path):
    shutil.rmtree(moving.write(tmp_path, 3, names=NAMES) / "sparse")
    anipose(tmp_path, BEND)
    photo = next(load_recording(tmp_path, CaptureSettings()).tracks[0].read([2]))
    stored = moving.frame("cam0", 2).pixels
    matrix = opencv(CAMERAS[0])
    maps = cv2.initUndistortRectifyMap(matrix, np.array(BEND), None, matrix, (160, 120), cv2.CV_32FC1)
    expected = cv2.remap(stored, *maps, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE).astype(float)
    assert np.abs(photo.pixels - expected).mean() < min(0.2, np.abs(stored - expected).mean() / 3)


@pytest.mark.parametrize("file", ["pose2sim_balance/native/Calib.toml", "caliscope_desk/native/camera_array.toml"])
def test_real_toml_files_have_the_poses_of_their_colmap_models(data, file):
    path = data / "dynamic" / file
    tracks = load_recording(path.parents[1], CaptureSettings(size=64)).tracks
    for given, track in zip(read_toml(path), tracks, strict=True):
        assert given.cam_from_world == pytest.approx(track.first.camera.cam_from_world, abs=1e-5)


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (easymocap, "intri.yml"),
        (easymocap, "extri.yml"),
        (technicolor, "cameras_parameters.txt"),
        (anipose, "Calib.toml"),
        (n3dv, "poses_bounds.npy"),
    ],
)
def test_a_damaged_calibration_gives_sound_cameras_or_one_line(tmp_path, write, name):
    shutil.rmtree(moving.write(tmp_path, 3, names=NAMES, video=write is n3dv) / "sparse")
    write(tmp_path)
    assert_sound_or_refused(
        tmp_path / name, lambda: [track.first.camera for track in load_recording(tmp_path, CaptureSettings()).tracks]
    )
