"""EXIF orientation, with cameras that describe the stored pixels or the upright picture."""

from dataclasses import replace

import numpy as np
import pytest
import raycast
from PIL import Image, ImageOps

from fewsplat.capture.calibrate import detail
from fewsplat.capture.colmap import read_views, write_model
from fewsplat.capture.lens import colmap, from_colmap, to_colmap
from fewsplat.capture.orientation import turn_camera, turn_distortion
from fewsplat.geometry.camera import Camera

T = Image.Transpose
TO_STORED = {
    2: T.FLIP_LEFT_RIGHT, 3: T.ROTATE_180, 4: T.FLIP_TOP_BOTTOM, 5: T.TRANSPOSE,
    6: T.ROTATE_90, 7: T.TRANSVERSE, 8: T.ROTATE_270,
}  # fmt: skip


def save_tagged(image, path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    image.save(path, exif=exif)


def anticlockwise(view):
    c = view.camera
    roll = np.array([[0, 1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    camera = Camera(c.height, c.width, c.fy, c.fx, c.cy, c.width - c.cx, roll @ c.cam_from_world)
    return replace(view, pixels=np.rot90(view.pixels), camera=camera)


@pytest.mark.parametrize("orientation", TO_STORED)
@pytest.mark.parametrize(("tagged", "suffix"), [([1], "png"), ([1], "tif"), ([0, 1, 2, 3], "png")])
def test_a_model_of_the_upright_picture_gives_the_clean_result(scene, views, load, check, orientation, tagged, suffix):
    for i in tagged:
        (scene / f"images/{i}.png").unlink()
        stored = Image.fromarray(views[i].pixels).transpose(TO_STORED[orientation])
        save_tagged(stored, scene / f"images/{i}.{suffix}", orientation)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(scene / f"images/1.{suffix}")), views[1].pixels)
    photos = load(scene).photos
    check.same(photos, views)
    write_model(scene / "sparse/0", photos)
    check.same(load(scene).photos, views)


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_a_model_of_the_stored_pixels_gives_the_clean_result(tmp_path, views, load, check, caplog, orientation, turns):
    stored = views[1]
    for _ in range(turns):
        stored = anticlockwise(stored)
    raycast.write(tmp_path, [views[0], stored, *views[2:]])
    save_tagged(Image.fromarray(stored.pixels), tmp_path / "images/1.png", orientation)
    photos = load(tmp_path).photos
    check.same(photos, views)
    assert not caplog.records
    write_model(tmp_path / "model", photos)
    check.same_camera(read_views(tmp_path / "model")[1].camera, stored.camera)


@pytest.mark.parametrize("orientation", [2, 4, 5, 7])
def test_a_tag_that_would_mirror_the_scene_is_only_followed_as_a_turn(scene, views, load, check, orientation):
    save_tagged(Image.fromarray(views[1].pixels), scene / "images/1.png", orientation)
    photos = load(scene).photos
    check.same(photos[1:2], [raycast.cast(photos[1].camera)], error=0.01)
    shown = ImageOps.exif_transpose(Image.open(scene / "images/1.png"))
    assert np.array_equal(detail(photos[1]).grey, ImageOps.mirror(shown).convert("L"))
    write_model(scene / "model", photos)
    check.same_camera(read_views(scene / "model")[1].camera, views[1].camera)


def test_where_the_photos_cannot_tell_stored_pixels_are_assumed_aloud(scene, views, load, caplog):
    save_tagged(Image.fromarray(views[1].pixels), scene / "images/1.png", 3)
    (photo,) = load(scene, views=("1",)).photos
    assert photo.camera.cx == pytest.approx(200 - views[1].camera.cx)
    assert "taken to describe the stored pixels of 1.png" in caplog.text


def test_a_portrait_photo_without_a_tag_keeps_its_rolled_camera(tmp_path, views, load, check):
    views[1] = anticlockwise(views[1])
    check.same(load(raycast.write(tmp_path, views)).photos, views)


def test_a_photo_of_another_shape_than_its_camera_stops(scene, views, check):
    Image.fromarray(views[1].pixels[:120]).save(scene / "images/1.png")
    check.stops(scene, r"1\.png is 200x120 but its camera .* is 200x150")


@pytest.mark.parametrize("model", sorted(set(colmap().CameraModelId.__members__) - {"INVALID", "EQUIRECTANGULAR"}))
def test_a_turned_lens_projects_to_the_turned_pixel(model):
    rng = np.random.default_rng(0)
    lens = colmap().Camera.create_from_model_name(1, model, 210.0, 200, 150)
    lens.params = lens.params + rng.uniform(0.01, 0.1, len(lens.params))
    camera, distortion = from_colmap(model, 200, 150, lens.params)
    turned = turn_camera(camera.resized(400, 450), 6)
    points = rng.uniform((-0.4, -0.4, 1), (0.4, 0.4, 2), (20, 3))
    x, y = (lens.img_from_cam(points) * (2, 3)).T
    found = to_colmap(turned, turn_distortion(distortion, 6)).img_from_cam(points @ turned.rotation.T)
    np.testing.assert_allclose(found, np.stack([450 - y, x], axis=1), atol=1e-6)
