"""One video as input."""

from fractions import Fraction
from unittest.mock import Mock

import av
import cv2
import numpy as np
import pytest
import raycast

from fewsplat.capture import hdr, video
from fewsplat.capture.calibrate import detail
from fewsplat.capture.colmap import write_model
from fewsplat.capture.load import list_views
from fewsplat.capture.photo import Photo


def write_clip(path, pictures, milliseconds=None, rotation=0, transfer=1, mirrored=False, **options):
    """Lossless H.264 with BT.709 colours, or with BT.2020 in 10 bits for an HDR `transfer`."""
    red, blue = (0.2126, 0.0722) if transfer == 1 else (0.2627, 0.0593)
    with av.open(path, "w", container_options=options) as container:
        stream = container.add_stream("libx264", options={"qp": "0", "preset": "veryfast"})
        codec = stream.codec_context
        codec.height, codec.width = pictures[0].shape[:2]
        codec.pix_fmt = "yuv444p" if transfer == 1 else "yuv444p10le"
        codec.time_base, codec.color_trc, codec.color_range = Fraction(1, 1000), transfer, 1
        codec.colorspace = codec.color_primaries = 1 if transfer == 1 else 9
        stream.set_display_rotation(rotation, hflip=mirrored)
        for index, picture in enumerate(pictures):
            rgb = picture / 255
            y = rgb @ (red, 1 - red - blue, blue)
            planes = np.stack(
                [16 + 219 * y, 128 + 112 * (rgb[..., 2] - y) / (1 - blue), 128 + 112 * (rgb[..., 0] - y) / (1 - red)]
            )
            frame = av.VideoFrame(codec.width, codec.height, codec.pix_fmt)
            planes = np.rint(planes).astype("u1") if transfer == 1 else np.rint(4 * planes).astype("<u2")
            for plane, values in zip(frame.planes, planes, strict=True):
                plane.update(np.pad(values, ((0, 0), (0, plane.line_size // values.itemsize - codec.width))))
            frame.pts, frame.time_base = milliseconds[index] if milliseconds else 40 * index, codec.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def pan(offsets):
    wide = raycast.views(1, 640, 200)[0].pixels
    return [wide[40:160, x : x + 160] for x in offsets]


def write_groups(path, codec, options, count):
    """A small clip with a keyframe every 12 frames."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate=25, width=64, height=48, options={"g": "12"} | options)
        for picture in pan(range(count)):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(picture[:48, :64].copy()).reformat(format="yuv420p"))
            )
        container.mux(stream.encode())
    return path


def indices(capture):
    return np.array([int(photo.stem.removeprefix("frame_")) for photo in capture.photos])


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_phone_clip_comes_out_upright_with_no_invented_frames(tmp_path, views, load, rotation):
    stored = [np.rot90(view.pixels, -rotation // 90) for view in views]
    write_clip(tmp_path / "my: clip.MOV", stored, [0, 40, 80, 400], rotation)
    capture = load(tmp_path)
    assert not capture.posed and len({photo.device for photo in capture.photos}) == 1
    assert [photo.name for photo in capture.photos] == [f"frame_0000{i}.png" for i in range(4)]
    for photo, view in zip(capture.photos, views, strict=True):
        assert np.abs(photo.pixels.astype(float) - view.pixels).mean() < 1.5
    small = load(tmp_path, size=100).photos[2]
    assert (small.camera.width, small.camera.height) == (100, 75)
    assert np.abs(detail(small).grey - views[2].pixels @ (0.299, 0.587, 0.114)).mean() < 1.5


@pytest.mark.parametrize("rotation", [0, 90, 180, -90])
def test_a_mirrored_clip_is_read_as_a_player_shows_it(tmp_path, views, load, rotation):
    stored = np.rot90(views[0].pixels[:, ::-1], -rotation // 90)  # PyAV states a turn, and then a flip
    (photo,) = load(write_clip(tmp_path / "a.mp4", [stored], rotation=rotation, mirrored=True)).photos
    assert np.abs(photo.pixels.astype(float) - views[0].pixels).mean() < 1.5


def test_side_data_that_pyav_does_not_know_leaves_a_clip_upright(tmp_path, views, load, monkeypatch):
    monkeypatch.setattr("av.sidedata.sidedata.SideDataContainer", Mock(side_effect=ValueError))
    (photo,) = load(write_clip(tmp_path / "a.mp4", [np.rot90(views[0].pixels, -1)], rotation=90)).photos
    assert np.abs(photo.pixels.astype(float) - views[0].pixels).mean() < 1.5


def test_chosen_frames_are_sharp_span_the_clip_and_skip_a_pause(tmp_path, load):
    offsets = np.array([*range(0, 200, 2), *[200] * 150, *range(200, 400, 2)])
    pictures = [picture if i % 3 == 1 else cv2.blur(picture, (7, 1)) for i, picture in enumerate(pan(offsets))]
    path = write_clip(tmp_path / "a.mkv", pictures)
    capture = load(path)
    chosen = indices(capture)
    assert 20 <= len(chosen) <= 40 and (chosen % 3 == 1).all()
    assert chosen[-1] - chosen[0] >= 0.9 * len(offsets)
    assert 2 <= np.diff(offsets[chosen]).min() <= np.diff(offsets[chosen]).max() <= 32
    assert list_views(path) == [photo.stem for photo in capture.photos]


@pytest.mark.parametrize("pictures", [pan([0] * 30), [np.full((120, 160, 3), 90, np.uint8)] * 30])
def test_a_still_or_blank_clip_gives_only_its_two_ends(tmp_path, load, pictures):
    first, last = indices(load(write_clip(tmp_path / "a.mp4", pictures)))
    assert first <= 1 and last >= 28


def test_views_name_frames_and_a_model_beside_the_clip_poses_them(tmp_path, views, load, check):
    path = write_clip(tmp_path / "a.mp4", [view.pixels for view in views])
    assert indices(load(path, views=("frame_00003", "frame_00001.png"))).tolist() == [1, 3]
    check.stops(path, "no frame_00004.png; its last frame is frame_00003", views=("frame_00004",))
    check.stops(path, "named like frame_00012", views=("IMG_1",))
    write_model(tmp_path / "sparse/0", [Photo(video.frame_name(i), views[i].pixels, views[i].camera) for i in (0, 2)])
    check.same(load(tmp_path).photos, views[::2], error=1.5)


@pytest.mark.parametrize("transfer", [hdr.PQ, hdr.HLG])
def test_hdr_mid_tones_come_out_as_their_srgb_colours(tmp_path, views, load, transfer):
    srgb = 0.1 + 0.6 * views[0].pixels / 255
    to_2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
    nits = 203 * ((srgb + 0.055) / 1.055) ** 2.4 @ to_2020.T
    if transfer == hdr.PQ:
        y = (nits / 10_000) ** 0.1593017578125
        signal = ((0.8359375 + 18.8515625 * y) / (1 + 18.6875 * y)) ** 78.84375
    else:
        light = nits / 1000 * (nits @ (0.2627, 0.6780, 0.0593) / 1000)[..., None] ** (-1 / 6)
        high = 0.17883277 * np.log(np.maximum(12 * light, 1) - 0.28466892) + 0.55991073
        signal = np.where(light <= 1 / 12, np.sqrt(3 * light), high)
    (photo,) = load(write_clip(tmp_path / "a.mp4", [255 * signal], transfer=transfer)).photos
    assert np.abs(photo.pixels - 255 * srgb).mean() < 1.5
    assert np.abs(detail(photo).grey - 255 * srgb @ (0.299, 0.587, 0.114)).mean() < 4


def test_hdr_highlights_are_compressed_not_clipped():
    greys = np.float32([0.58, 0.65, 0.75])[:, None].repeat(3, axis=1)  # about 200, 400 and 1000 nits
    white, bright, brighter = hdr.tone_map(greys, hdr.PQ)[:, 0]
    assert 215 < white < bright < brighter < 255


@pytest.mark.parametrize(("name", "options"), [("a.mp4", {}), ("a.mp4", {"movflags": "faststart"}), ("a.mkv", {})])
def test_half_a_video_stops_with_its_name(tmp_path, check, name, options):
    path = write_clip(tmp_path / name, pan(range(0, 480, 8)), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    check.stops(path, f"{name} cannot be read as a video")


def test_sound_alone_stops(tmp_path, check):
    with av.open(tmp_path / "a.mp4", "w") as container:
        stream = container.add_stream("aac", rate=8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode())
    check.stops(tmp_path / "a.mp4", r"a\.mp4 has no picture")


def test_an_unknown_codec_stops(tmp_path, check):
    path = write_clip(tmp_path / "a.mp4", pan(range(4)))
    path.write_bytes(path.read_bytes().replace(b"avc1", b"none"))
    check.stops(path, r"a\.mp4 has a codec that")


def test_too_long_a_clip_and_several_clips_are_refused(tmp_path, check, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 3)
    check.stops(write_clip(tmp_path / "a.mp4", pan(range(4))), "over 3 frames")
    (tmp_path / "b.mp4").touch()
    check.stops(tmp_path, r"2 videos \(a\.mp4, b\.mp4\)")


def test_frames_of_a_real_clip_span_it(data, load):
    chosen = indices(load(data / "static/apple_video"))
    assert len(chosen) >= 12 and chosen[-1] - chosen[0] >= 45


@pytest.mark.parametrize(("name", "codec"), [("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4"), ("a.MTS", "libx264")])
def test_other_containers_with_subsampled_colour_keep_their_brightness(tmp_path, load, name, codec):
    pictures = pan(range(0, 100, 10))
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, rate=25, width=160, height=120, bit_rate=5_000_000)
        for picture in pictures:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))
            container.mux(stream.encode(frame.reformat(format="yuv420p", dst_color_range=1)))
        container.mux(stream.encode())
    error = np.array([photo.pixels for photo in load(tmp_path / name).photos], float) - pictures
    assert abs(error.mean()) < 0.5 and np.abs(error).mean() < 4


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("a.mp4", "libx264", {"x264-params": "intra-refresh=1"}),
        ("a.mov", "libx265", {"x265-params": "log-level=none:pools=none"}),
        ("a.mts", "libx264", {}),
        ("a.webm", "libvpx", {"auto-alt-ref": "1", "lag-in-frames": "8"}),
        ("a.avi", "libx264", {}),
        ("a.avi", "mpeg4", {"bf": "2"}),
    ],
)
def test_far_frames_are_the_same_as_when_every_frame_is_decoded(tmp_path, name, codec, options):
    write_groups(tmp_path / name, codec, options, 130)

    def read(indices):
        return [p.pixels for p in video.read_frames(tmp_path / name, list(map(video.frame_name, indices)), 64, False)]

    every = np.array(read(range(130)))
    for indices in [2, 47, 48, 95, 129], [49, 50, 120], [71]:
        np.testing.assert_array_equal(read(indices), every[indices])


def test_a_title_that_is_not_utf8_is_ignored(tmp_path):
    path = write_clip(tmp_path / "a.mp4", [np.full((48, 64, 3), 90, np.uint8)] * 3)
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "Vidéo d'été!".encode("latin-1")))
    assert len(video.frame_times(path)) == 3


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"x264-params": "scenecut=0:bframes=0"}),
        ("libx264", {"x264-params": "open-gop=1:scenecut=0:b-adapt=0"}),
        ("libx265", {"x265-params": "log-level=none:pools=none:scenecut=0"}),
        ("mpeg2video", {"bf": "2"}),
    ],
)
def test_a_clip_that_begins_between_keyframes_has_the_frames_that_decode(tmp_path, codec, options):
    path = write_groups(tmp_path / "a.mts", codec, options, 40)
    times, last = video.frame_times(path), next(video.read_frames(path, ["frame_39"], 64))
    with av.open(path) as container:
        cut = [packet.pos for packet in container.demux(video=0)][5]
    path.write_bytes(path.read_bytes()[cut:])
    left = video.frame_times(path)
    assert 20 < len(left) < 35 and left == pytest.approx(times[-len(left) :])
    assert np.array_equal(next(video.read_frames(path, [f"frame_{len(left) - 1}"], 64)).pixels, last.pixels)
