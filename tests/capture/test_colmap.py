"""COLMAP models in and out, checked against pycolmap and OpenCV."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast
from PIL import Image

from fewsplat.capture.calibrate import calibrated, detail
from fewsplat.capture.colmap import read_views, write_model
from fewsplat.capture.lens import colmap
from fewsplat.runtime.errors import InputError

LENSES = {"barrel": ("SIMPLE_RADIAL", -0.1), "pincushion": ("SIMPLE_RADIAL", 0.2), "fisheye": ("RADIAL_FISHEYE", 0.05)}


def distorted(view, model, k):
    """The view through a lens, by OpenCV's formulas, from a larger ray-cast picture."""
    c = view.camera
    wide = replace(c, width=300, height=240, cx=c.cx + 50, cy=c.cy + 45)
    undistort = cv2.fisheye.undistortPoints if "FISHEYE" in model else cv2.undistortPoints
    centres = c.pixel_centres().reshape(-1, 1, 2)
    points = undistort(centres, c.intrinsics, np.array([k, 0, 0, 0]), P=wide.intrinsics) - 0.5
    return cv2.remap(raycast.cast(wide).pixels, np.float32(points).reshape(150, 200, 2), None, cv2.INTER_CUBIC)


def with_lens(folder, view, model, k):
    """A one-photo input. Returns its picture and its camera's parameters."""
    pixels, c = distorted(view, model, k), view.camera
    raycast.write(folder, [replace(view, pixels=pixels)])
    params = [c.fx, c.cx, c.cy, k, *[0] * ("FISHEYE" in model)]
    (folder / "sparse/0/cameras.txt").write_text(f"1 {model} 200 150 {' '.join(map(str, params))}\n")
    return pixels, params


def to_binary(folder):
    colmap().Reconstruction(folder).write_binary(folder)
    for path in folder.glob("*.txt"):
        path.unlink()


def difference(a, b):
    return np.abs(a.astype(float) - b)


@pytest.mark.parametrize("lens", LENSES)
def test_a_distorted_photo_becomes_the_pinhole_one(tmp_path, views, load, check, lens):
    with_lens(tmp_path, views[0], *LENSES[lens])
    (photo,) = load(tmp_path).photos
    check.same_camera(photo.camera, views[0].camera)
    assert (photo.mask is not None) == (lens == "pincushion")
    keep = np.ones((150, 200), bool) if photo.mask is None else photo.mask
    error = difference(photo.pixels, views[0].pixels)[keep]
    assert keep.mean() > 0.9 and error.mean() < 1.5 and error.max() < 45
    assert difference(detail(photo).grey, cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY)).mean() < 0.5
    to_binary(tmp_path / "sparse/0")
    check.same(load(tmp_path).photos, [photo])


def test_undistortion_spreads_no_masked_colour(tmp_path, views, load):
    pixels, _ = with_lens(tmp_path, views[0], *LENSES["barrel"])
    (clean,) = load(tmp_path).photos
    cut_out = np.dstack([pixels, np.full((150, 200), 255, np.uint8)])
    cut_out[10:50, 20:60] = 0
    Image.fromarray(cut_out).save(tmp_path / "images/0.png")
    (photo,) = load(tmp_path).photos
    assert np.array_equal(photo.pixels[photo.mask], clean.pixels[photo.mask])
    assert 40 * 40 < (~photo.mask).sum() < 46 * 46


@pytest.mark.parametrize("lens", LENSES)
def test_a_finished_render_is_the_distorted_photo_out_to_its_corners(tmp_path, views, lens):
    pixels, _ = with_lens(tmp_path, views[0], *LENSES[lens])
    shutil.rmtree(tmp_path / "images")
    (view,) = read_views(tmp_path)
    finished = view.finish(np.float32(raycast.cast(view.camera).pixels / 255))
    error = difference(finished * 255, pixels)
    assert view.stem == "0" and error.mean() < 1.5 and error[[0, -1]].mean() < 2.5 and error[:, [0, -1]].mean() < 2.5


def test_a_pinhole_view_needs_no_finishing(scene, views, check):
    for view, expected in zip(read_views(scene / "sparse/0"), views, strict=True):
        check.same_camera(view.camera, expected.camera)
        assert view.finish(expected.pixels) is expected.pixels
    with pytest.raises(InputError, match="holds no COLMAP model"):
        read_views(scene / "images")


def test_a_fisheye_beyond_180_degrees_gets_a_bounded_render(scene):
    lines = (f"{i} OPENCV_FISHEYE 200 150 55 55 100 75 0 0 0 0\n" for i in range(1, 5))
    (scene / "sparse/0/cameras.txt").write_text("".join(lines))
    view = read_views(scene)[0]
    assert view.camera.width <= 410 and view.camera.height <= 310
    assert (view.finish(np.ones((view.camera.height, view.camera.width, 3), np.float32)) == 1).all()


def test_a_solved_lens_undistorts_and_is_written_at_the_files_size(tmp_path, views, load, check):
    _, params = with_lens(tmp_path, views[0], *LENSES["barrel"])
    (given,), (unposed,) = load(tmp_path, size=100).photos, load(tmp_path, size=100, unposed=True).photos
    assert detail(unposed).grey.shape == (150, 200)
    lens = colmap().Camera(model="SIMPLE_RADIAL", width=200, height=150, params=params)
    lens.rescale(4)
    photo = calibrated(unposed, views[0].camera.cam_from_world, lens)
    check.same([photo], [given])
    write_model(tmp_path / "out", [photo])
    written = colmap().Reconstruction(tmp_path / "out").cameras[1]
    assert (written.model_name, written.width, written.height) == ("SIMPLE_RADIAL", 200, 150)
    np.testing.assert_allclose(written.params, params)


def test_a_written_model_keeps_names_new_poses_and_points_and_replaces_the_old(tmp_path, views, load, check):
    views[3] = replace(views[3], name="café 1/a (2).PNG")
    photos = load(raycast.write(tmp_path, views), size=64).photos
    moved = [replace(view, camera=view.camera.rebased(np.array([1e6, 2, 3]))) for view in views]
    photos = [replace(p, camera=p.camera.posed(v.camera.cam_from_world)) for p, v in zip(photos, moved, strict=True)]
    write_model(tmp_path / "sparse/0", photos, np.array([[1.0, 2, 3]]), np.array([[1.0, 0, 0.2]]))
    assert not list(tmp_path.rglob("*.txt"))
    model = colmap().Reconstruction(tmp_path / "sparse/0")
    image = model.find_image_with_name("café 1/a (2).PNG")
    np.testing.assert_allclose(image.cam_from_world().matrix(), moved[3].camera.cam_from_world[:3])
    assert model.points3D[1].color.tolist() == [255, 0, 51]
    capture = load(tmp_path)
    check.same(capture.photos, moved)
    assert capture.points.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize("binary", [False, True])
def test_observations_and_tracks_are_passed_over(scene, views, load, check, binary):
    images = scene / "sparse/0/images.txt"
    images.write_text(images.read_text().replace("\n\n", "\n1.5 2.5 7 3 4 -1 5 6 -1 7 8 -1\n"))
    (scene / "sparse/0/points3D.txt").write_text("7 1 2 3 9 9 9 0.5 1 0 2 0 3 0 4 0\n8 4 5 6 9 9 9 0.5\n")
    if binary:
        to_binary(scene / "sparse/0")
    capture = load(scene)
    check.same(capture.photos, views)
    assert sorted(capture.points.tolist()) == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "\ufeff# saved on Windows\n" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n\n", "\n").rstrip(),
        lambda text: text.replace(" ", " \t").replace("\n", " \n\n"),
    ],
)
def test_edited_text_models_in_sparse_itself_give_the_clean_result(scene, views, load, check, edit):
    for name in "cameras.txt", "images.txt":
        (scene / "sparse" / name).write_bytes(edit((scene / "sparse/0" / name).read_text()).encode())
    shutil.rmtree(scene / "sparse/0")
    check.same(load(scene).photos, views)


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("images", "1 1 0 0 0 nan 0 0 1 0.png", r"line 1, .* 0\.png is not finite"),
        ("images", "1 0 0 0 0 0 0 0 1 0.png", "not of length 1"),
        ("images", "1 1 0 0 0 0 0 0 9 0.png", "camera 9, which the model lacks"),
        ("images", "1 1 0 0 0 0 0 0 1", "expected IMAGE_ID"),
        ("cameras", "1 PINHOLE 200 150 210 100 75", "PINHOLE takes 4 parameters"),
        ("cameras", "1 PINHOLE 200 150 0 210 100 75", "must be positive"),
        ("cameras", "1 EQUIRECTANGULAR 200 150 200 150", "EQUIRECTANGULAR is not supported"),
    ],
)
def test_a_wrong_line_stops_with_its_cause(scene, check, name, line, message):
    (scene / f"sparse/0/{name}.txt").write_text(line)
    check.stops(scene, f"{name}.txt.*{message}")


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin"])
def test_an_incomplete_binary_model_stops(scene, check, name):
    to_binary(scene / "sparse/0")
    path = scene / "sparse/0" / name
    path.write_bytes(path.read_bytes()[:-11])
    check.stops(scene, f"{name} .*cut short")
    path.unlink()
    check.stops(scene, f"{name} is missing")


def test_where_a_lens_polynomial_turns_back_the_picture_is_masked(scene, load):
    lines = (f"{i} SIMPLE_RADIAL 200 150 80 100 75 -0.333\n" for i in range(1, 5))
    (scene / "sparse/0/cameras.txt").write_text("".join(lines))
    photo = load(scene).photos[0]
    radius = np.linalg.norm(photo.camera.pixel_centres() - (100, 75), axis=-1) / 80  # r - r^3 / 3 peaks at 1
    assert photo.mask[radius < 0.98].all() and not photo.mask[radius > 1.02].any()
