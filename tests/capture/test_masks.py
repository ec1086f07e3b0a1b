"""Masks and alpha exclude pixels; they never paint them."""

import numpy as np
import pytest
from PIL import Image

from fewsplat.capture.calibrate import detail

KEEP = np.ones((150, 200), bool)
KEEP[31:70, 41:90] = False


def save(path, values, **options):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(values).save(path, **options)


def test_colour_under_alpha_0_reaches_no_pixel(scene, load):
    noise = np.random.default_rng(0).integers(0, 256, (150, 200, 4), np.uint8) * np.uint8([1, 1, 1, 0])
    save(scene / "images/1.png", np.where(KEEP[..., None], np.uint8([200, 100, 50, 255]), noise))
    photo = load(scene, size=77).photos[1]
    assert (photo.pixels[photo.mask] == (200, 100, 50)).all()
    assert photo.mask.mean() == pytest.approx(KEEP.mean(), abs=0.005)
    assert not photo.pixels[14:25, 18:33].any()
    assert np.array_equal(detail(photo).mask, KEEP)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("1.png", KEEP),
        ("1.png.png", KEEP * np.uint8(255)),
        ("1.PNG", KEEP * np.uint8(1)),
        ("1.png", KEEP * np.uint16(65535)),
        ("1.jpg", KEEP * np.uint8(255)),
        ("1.png", KEEP[..., None] * np.uint8([128, 0, 0])),
        ("1.png", np.dstack([np.full((150, 200, 3), 255, np.uint8), KEEP * np.uint8(255)])),
        ("1.png", KEEP.repeat(3, 0).repeat(3, 1)),
    ],
)
def test_masks_are_read_as_tools_save_them(scene, views, load, check, tmp_path, name, values):
    save(tmp_path / "my masks" / name, values)
    photos = load(scene, masks=tmp_path / "my masks").photos
    check.same(photos, views)
    assert np.array_equal(photos[1].mask, KEEP) and photos[0].mask is None


def test_a_masked_passer_by_touches_no_kept_pixel(scene, views, load, caplog):
    clean = load(scene, size=77).photos[1]
    save(scene / "images/1.png", np.where(KEEP[..., None], views[1].pixels, 255))
    save(scene / "masks/1.png", KEEP)
    photo = load(scene, size=77).photos[1]
    assert np.abs(photo.pixels.astype(int) - clean.pixels)[photo.mask].max() <= 2
    assert photo.mask.mean() > KEEP.mean() - 0.02
    assert np.array_equal(detail(photo).mask, KEEP)
    assert "Using the masks in" in caplog.text and "for 0.png, 2.png, 3.png: used whole" in caplog.text


@pytest.mark.parametrize("mask", [KEEP, np.rot90(KEEP)])
def test_the_mask_of_a_turned_photo_may_be_stored_or_upright(scene, views, load, mask):
    exif = Image.Exif()
    exif[274] = 6
    save(scene / "images/1.png", np.rot90(views[1].pixels), exif=exif)
    save(scene / "masks/1.png", mask)
    assert np.array_equal(load(scene).photos[1].mask, KEEP)


def test_a_black_mask_drops_its_photo_and_a_black_set_stops(scene, load, check, caplog):
    for i in range(4):
        save(scene / f"masks/{i}.png", np.zeros((150, 200), np.uint8))
    check.stops(scene, "Every mask in .*masks hides its whole photo")
    (scene / "masks/0.png").unlink()
    assert [photo.name for photo in load(scene).photos] == ["0.png"]
    assert "Left out 1.png, 2.png, 3.png" in caplog.text


def test_masks_that_do_not_belong_stop(scene, check):
    check.stops(scene, "is not a folder", masks=scene / "mistyped")
    check.stops(scene, "has no mask for any photo", masks=scene / "sparse")
    check.stops(scene, "holds the photos themselves", masks=scene / "images")
    save(scene / "masks/1.png", KEEP[:100])
    check.stops(scene, r"1\.png is 200x100 but 1\.png is 200x150")


@pytest.mark.parametrize("folder", ["mask", "images/masks"])
def test_masks_are_found_in_their_other_usual_places_and_every_label_is_kept(scene, load, folder):
    save(scene / folder / "1.png", np.uint8(KEEP * (1 + np.arange(200) // 50)))
    assert np.array_equal(load(scene).photos[1].mask, KEEP)
