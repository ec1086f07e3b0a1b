"""Precomputed maps, as people save them."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast
from PIL import Image

from fewsplat.capture.calibrate import flipped, with_camera
from fewsplat.capture.lens import covering_pinhole, distort
from fewsplat.capture.orientation import inverse, turn_pixels
from fewsplat.capture.photo import Distortion, Photo, Source
from fewsplat.depth.mono.sources import open_source
from fewsplat.runtime.errors import InputError

VIEW = raycast.views(1)[0]
PHOTO = Photo("Shot 1.JPG", VIEW.pixels, VIEW.camera, source=Source((200, 150)))


def read(folder, photo=PHOTO):
    return open_source(str(folder), [photo])(photo).values


def error(values, truth=VIEW.depth):
    return np.quantile(np.abs(values / truth - 1), 0.9)


@pytest.mark.parametrize("name", ["Shot 1.npy", "shot 1.NPY", "Shot 1.JPG.npy"])
@pytest.mark.parametrize("size", [(200, 150), (100, 75), (801, 600)])
def test_an_array_of_any_resolution_is_found_by_stem(tmp_path, name, size):
    with (tmp_path / name).open("wb") as file:
        np.save(file, cv2.resize(VIEW.depth, size)[None].astype(np.float16))
    Image.fromarray(VIEW.pixels).save(tmp_path / "Shot 1.png")  # a preview
    assert error(read(tmp_path)) < 0.003


def test_a_16_bit_png_keeps_its_values_and_its_holes_do_not_bleed(tmp_path):
    millimetres = np.full((75, 100), 40000, np.uint16)
    millimetres[20:30, 20:30] = 0
    Image.fromarray(millimetres).save(tmp_path / "Shot 1.png")
    values = read(tmp_path)
    assert set(np.unique(values.round())) == {0, 40000} and (values == 0).sum() == 400


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("upright", [False, True])
def test_a_map_may_be_made_before_or_after_the_exif_turn(tmp_path, orientation, upright):
    np.save(tmp_path / "Shot 1.npy", VIEW.depth if upright else turn_pixels(VIEW.depth, inverse(orientation)))
    assert error(read(tmp_path, replace(PHOTO, source=Source((200, 150), orientation=orientation)))) < 1e-5


def test_a_map_is_mirrored_with_its_photo(tmp_path):
    np.save(tmp_path / "Shot 1.npy", VIEW.depth)
    assert error(read(tmp_path, flipped(PHOTO)), VIEW.depth[:, ::-1]) < 1e-5


def test_a_map_is_undistorted_with_its_photo(tmp_path):
    lens = Distortion("OPENCV", (-0.25, 0, 0, 0))
    wide = raycast.cast(covering_pinhole(VIEW.camera, lens))
    bent = distort(wide.depth, wide.camera, VIEW.camera, lens)
    np.save(tmp_path / "Shot 1.npy", bent)
    assert error(read(tmp_path, with_camera(PHOTO, VIEW.camera, lens))) < 0.002 < 0.01 < error(bent)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("Shot 1.npy", np.ones((150, 150)), "photo's shape"),
        ("Shot 1.npy", np.array([{}]), "cannot be read"),
        ("Shot 1.npy", VIEW.pixels, "coloured picture"),
        ("another.npy", VIEW.depth, "no map for any photo"),
        ("notes.txt", VIEW.depth, "neither maps nor a model"),
    ],
)
def test_an_unusable_folder_is_refused_on_opening(tmp_path, name, content, cause):
    with (tmp_path / name).open("wb") as file:
        np.save(file, content)
    with pytest.raises(InputError, match=cause):
        open_source(str(tmp_path), [PHOTO])


def test_a_photo_without_a_map_is_reported_once(tmp_path, caplog):
    np.save(tmp_path / "Shot 1.npy", VIEW.depth)
    other = replace(PHOTO, name="b.jpg")
    assert open_source(str(tmp_path), [PHOTO, other])(other) is None
    assert len(caplog.records) == 1 and "b.jpg" in caplog.text
