"""Frames from the middle of a video are those that decoding it from the start gives."""

from fractions import Fraction

import av
import numpy as np
import pytest
import raycast_motion as moving

from fewsplat.capture import video
from fewsplat.capture.rig.feeds import Feed


def clip(path, settings="", first=0):
    with av.open(str(path), "w") as file:
        stream = file.add_stream("h264", 30, {"x264-params": f"keyint=15:scenecut=0:{settings}"})
        stream.width, stream.height = 96, 64
        for index in range(60):
            frame = av.VideoFrame.from_ndarray(moving.still("cam0").pixels[:64, index : index + 96].copy(), "rgb24")
            frame.pts, frame.time_base = first + index, Fraction(1, 30)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return Feed(path.name, path)


@pytest.mark.parametrize(
    ("name", "settings", "first"),
    [
        ("plain.mkv", "", 0),
        ("open.mp4", "open-gop=1", 0),
        ("gradual.mp4", "intra-refresh=1", 0),
        ("trimmed.mov", "", -7),
        ("unindexed.ts", "", 0),
    ],
)
def test_a_jump_lands_on_the_frame_asked_for(tmp_path, name, settings, first):
    feed = clip(tmp_path / name, settings, first)
    every = list(video.read_frames(feed.path, list(map(video.frame_name, range(53))), 96))
    for wanted in [2, 14, 30, 31, 52], [29], [45], range(20, 50):
        for index, photo in zip(wanted, feed.read(wanted, 96), strict=True):
            assert np.array_equal(photo.pixels, every[index].pixels)
