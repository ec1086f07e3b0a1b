"""A camera that moved is told from a subject or a light that did."""

import numpy as np
import pytest
import raycast_motion as moving
from PIL import Image

from fewsplat.capture.rig.recording import load_recording
from fewsplat.capture.rig.tripod import check_tripods
from fewsplat.capture.settings import CaptureSettings


def check(folder, **settings):
    check_tripods(load_recording(folder, CaptureSettings(**settings)).tracks)


@pytest.mark.parametrize(
    ("later", "said"),
    [
        (lambda pixels: np.roll(pixels, 5, axis=1), "cam1 shifts by 5 px between its frames 5 and 6"),
        (lambda pixels: pixels // 2, ""),
        (lambda pixels: np.hstack([pixels[:, :50], np.roll(pixels[:, 50:], 5, axis=0)]), ""),
    ],
    ids=["knocked", "dimmed", "large subject"],
)
def test_only_a_knocked_camera_is_named(tmp_path, caplog, later, said):
    moving.write(tmp_path, 9, names=("cam0", "cam1"))
    for path in tmp_path.glob("cam1/[7-9].png"):
        Image.fromarray(later(np.asarray(Image.open(path)))).save(path)
    check(tmp_path)
    assert len(caplog.messages) == bool(said) and said in caplog.text


@pytest.mark.parametrize("name", ["pose2sim_balance", "caliscope_desk"])
def test_real_tripods_raise_no_alarm(data, caplog, name):
    check(data / "dynamic" / name, size=256)
    assert not caplog.messages
