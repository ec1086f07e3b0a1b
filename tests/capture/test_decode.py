"""Photos as cameras and editors save them."""

import shutil
import sys
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import raycast
from PIL import ExifTags, Image, ImageCms

from fewsplat.capture import decode
from fewsplat.capture.calibrate import detail

HEIC = Path(__file__).with_name("view1.heic")  # raycast.views()[1], stored on its side


def test_each_size_keeps_its_own_intrinsics_and_is_never_enlarged(scene, views, load, check):
    Image.fromarray(views[1].pixels).resize((151, 113), Image.Resampling.LANCZOS).save(scene / "images/1.png")
    photos = load(scene).photos
    check.same(photos[:2], [views[0], raycast.cast(views[1].camera.resized(151, 113))], error=2)


def test_shrinking_averages_areas(scene, views, load, check):
    photo = load(scene, size=80).photos[0]
    exact = views[0].pixels.repeat(2, 0).repeat(2, 1).reshape(60, 5, 80, 5, 3).mean(axis=(1, 3))
    assert np.abs(photo.pixels - exact).max() <= 0.501
    check.same_camera(photo.camera, views[0].camera.resized(80, 60))
    assert load(scene, size=101).photos[0].pixels.shape == (76, 101, 3)


@pytest.mark.parametrize("size", [(1600, 1200), (1603, 1201)])
def test_a_large_jpeg_shrinks_to_the_same_picture_as_its_full_decoding(tmp_path, views, load, size):
    Image.fromarray(views[0].pixels).resize(size).save(tmp_path / "a.jpg", quality=95)
    Image.open(tmp_path / "a.jpg").save(tmp_path / "b.bmp")
    a, b = load(tmp_path, size=100).photos
    assert np.abs(a.pixels.astype(float) - b.pixels).mean() < 0.8


@pytest.mark.parametrize(
    ("mode", "suffix", "error"),
    [("L", "png", 0), ("LA", "png", 0), ("I;16", "png", 0), ("I;16", "tif", 0), ("P", "png", 9),
     ("RGBA", "png", 0), ("CMYK", "tif", 0), ("CMYK", "jpg", 1), ("RGB", "webp", 5)],
)  # fmt: skip
def test_other_colour_modes_keep_their_brightness(scene, views, load, check, mode, suffix, error):
    image = Image.fromarray(views[1].pixels)
    grey = np.array(image.convert("L"))
    converted = image.convert(mode, palette=Image.Palette.ADAPTIVE)
    converted = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else converted
    (scene / "images/1.png").unlink()
    converted.save(scene / f"images/1.{suffix}", **({} if suffix == "tif" else {"quality": 98}))
    expected = grey[..., None] if mode[0] in "LI" else views[1].pixels
    photo = load(scene).photos[1]
    check.same([photo], [replace(views[1], pixels=expected)], error)
    assert photo.mask is None and photo.pixels.shape == (150, 200, 3)
    assert abs(detail(photo).grey.mean() - grey.mean()) < 1


def test_a_colour_profile_is_converted_to_srgb(scene, views, load, check, caplog):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_is_blue = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    Image.fromarray(views[1].pixels[..., ::-1]).save(scene / "images/1.png", icc_profile=red_is_blue)
    Image.fromarray(views[2].pixels).save(scene / "images/2.png", icc_profile=b"damaged")
    check.same(load(scene).photos, views, error=0.1)
    assert "2.png has an unusable colour profile" in caplog.text


@pytest.mark.parametrize("name", ["1.HEIC", "1.jpg"])
def test_heic_opens_upright_under_any_suffix(scene, views, load, check, name):
    (scene / "images/1.png").unlink()
    shutil.copy(HEIC, scene / "images" / name)
    check.same(load(scene).photos, views, error=6)


def test_heic_without_a_decoder_stops_with_what_to_install(tmp_path, check, monkeypatch):
    shutil.copy(HEIC, tmp_path)
    monkeypatch.setitem(sys.modules, "pi_heif", None)
    monkeypatch.delitem(Image.OPEN, "HEIF", raising=False)
    monkeypatch.setattr(decode, "_formats", decode._formats.__wrapped__)
    check.stops(tmp_path, r"view1\.heic .*pip install pi-heif")


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.heic"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_broken_photo_stops_with_its_name(tmp_path, views, check, name, share):
    path = tmp_path / name
    shutil.copy(HEIC, path) if name == "a.heic" else Image.fromarray(views[0].pixels).save(path)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    check.stops(tmp_path, f"{name} cannot be read")


def test_a_huge_photo_is_resized_with_a_warning_and_no_full_size_array(tmp_path, load, caplog):
    Image.new("RGB", (8001, 6000), (200, 100, 50)).save(tmp_path / "huge.jpg")
    tracemalloc.start()
    (photo,) = load(tmp_path).photos
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8001 * 6000 * 3
    assert photo.pixels.shape == (384, 512, 3) and np.abs(photo.pixels - np.array([200, 100, 50])).max() <= 1
    assert "Resized huge.jpg" in caplog.text


def test_exif_gives_a_focal_length_and_tells_physical_cameras_apart(tmp_path, views, load):
    for name, focal, orientation in ("a", 28, 1), ("b", 28, 6), ("c", 56, 1), ("d", 0, 1):
        exif = Image.Exif()
        exif[ExifTags.Base.Model], exif[ExifTags.Base.Orientation] = "phone", orientation
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = focal
        Image.fromarray(views[0].pixels).save(tmp_path / f"{name}.jpg", exif=exif)
    a, b, c, d = load(tmp_path, size=100).photos
    assert a.device == b.device != c.device
    assert (b.camera.width, b.camera.height, b.camera.cx) == (75, 100, 37.5)
    assert [a.camera.fx, b.camera.fy, c.camera.fx / 2] == pytest.approx([28 * 125 / 43.27] * 3)
    assert a.focal_from_exif and not d.focal_from_exif and d.camera.fx > 0


def test_real_phone_photos_are_upright_and_share_one_camera(data, load):
    photos = load(data / "static/phone_photos").photos
    assert len(photos) == 14 and len({photo.device for photo in photos}) == 1
    assert [photo.stem for photo in photos if photo.camera.width > photo.camera.height] == ["IMG_1047"]
    assert load(data / "static/phone_photos/heic").photos[0].pixels.shape == (512, 384, 3)
