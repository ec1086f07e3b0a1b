"""One change to a clean input, through the whole of `fit`: the same result, or one line that names the cause."""

import re
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast
from PIL import Image

import fewsplat
from fewsplat.capture import load
from fewsplat.capture.colmap import read_views
from fewsplat.capture.lens import colmap
from fewsplat.evaluate.metrics import psnr
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.runtime import memory

VIEWS = raycast.views(5, step=5.0)
TRAINED, NEW = VIEWS[::2], VIEWS[1]


@pytest.fixture
def folder(tmp_path):
    return raycast.write(tmp_path / "input", TRAINED)


@pytest.fixture
def fit(run, tmp_path):
    def scene_of(folder, *options):
        run("fit", folder, "-o", tmp_path / "out", *options)
        return fewsplat.Scene.load(tmp_path / "out")

    return scene_of


@pytest.fixture
def reference(clean):
    return fewsplat.Scene.load(clean[1]).render(NEW.camera)


def assert_same(render, reference, loss=1.5):
    assert_same_geometry(render)
    assert psnr(render.pixels, NEW.pixels) > psnr(reference.pixels, NEW.pixels) - loss


def assert_same_geometry(render):
    assert np.mean(np.abs(render.depth / NEW.depth - 1) < 0.03) > 0.9


def with_middle(tmp_path, view):
    return raycast.write(tmp_path / "changed", [TRAINED[0], view, TRAINED[2]])


def test_an_exif_rotated_photo(folder, fit, reference):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(TRAINED[1].pixels)).save(folder / "images/2.png", exif=exif)
    assert_same(fit(folder).render(NEW.camera), reference, 0.01)


def test_a_portrait_photo_among_landscape_ones(tmp_path, fit, reference):
    c = TRAINED[1].camera
    roll = rigid(np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]]), np.zeros(3))
    camera = Camera(c.height, c.width, c.fy, c.fx, c.height - c.cy, c.cx, roll @ c.cam_from_world)
    view = replace(TRAINED[1], pixels=np.rot90(TRAINED[1].pixels, -1), camera=camera)
    assert_same(fit(with_middle(tmp_path, view)).render(NEW.camera), reference, 2.5)


def test_mixed_sizes(tmp_path, fit, reference):
    pixels = cv2.resize(TRAINED[1].pixels, (151, 113), interpolation=cv2.INTER_AREA)
    view = replace(TRAINED[1], pixels=pixels, camera=TRAINED[1].camera.resized(151, 113))
    assert_same(fit(with_middle(tmp_path, view)).render(NEW.camera), reference, 2.5)


@pytest.mark.parametrize("mode", ["L", "P", "CMYK", "16-bit"])
def test_other_colour_modes(folder, fit, mode):
    (folder / "images/2.png").unlink()
    if mode == "16-bit":
        cv2.imwrite(str(folder / "images/2.png"), TRAINED[1].pixels[..., ::-1] * np.uint16(257))
    else:
        Image.fromarray(TRAINED[1].pixels).convert(mode).save(folder / "images/2.tif")
    render = fit(folder).render(NEW.camera)
    assert_same_geometry(render)
    assert render.pixels.mean() == pytest.approx(NEW.pixels.mean(), rel=0.03)


def test_spaces_accents_and_clutter(tmp_path, fit, reference):
    names = ["0 é.png", "a (2).PNG", "b.png"]
    folder = raycast.write(tmp_path / "café 1", [replace(v, name=n) for v, n in zip(TRAINED, names, strict=True)])
    for clutter in (".DS_Store", "._b.png", "notes.txt"):
        (folder / "images" / clutter).write_bytes(b"\0\5\26\7")
    assert_same(fit(folder).render(NEW.camera), reference, 0.01)
    assert [view.name for view in read_views(tmp_path / "out")] == names


def test_a_broken_photo_is_named(tmp_path, refused):
    folder = with_middle(tmp_path, replace(TRAINED[1], name="half.jpg"))
    whole = (folder / "images/half.jpg").read_bytes()
    (folder / "images/half.jpg").write_bytes(whole[: len(whole) // 2])
    assert "half.jpg" in refused("fit", folder, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", [".", "mistyped"])
def test_nothing_to_use_lists_what_is_accepted(tmp_path, refused, name):
    line = refused("fit", tmp_path / name, "-o", tmp_path / "out")
    assert "photos" in line and "video" in line


def test_an_exposure_change_leaves_no_floaters(tmp_path, fit):
    view = replace(TRAINED[1], pixels=np.uint8(np.rint(0.6 * TRAINED[1].pixels)))
    assert_same_geometry(fit(with_middle(tmp_path, view)).render(NEW.camera))


def test_nothing_is_built_from_transparent_pixels(folder, fit):
    sphere = np.array([0.65, 0.52, -0.3])
    for view in TRAINED:
        kept = np.linalg.norm(view.camera.unproject(view.camera.pixel_centres(), view.depth) - sphere, axis=2) < 0.485
        noise = np.random.default_rng(0).integers(0, 256, view.pixels.shape)
        pixels = np.dstack([np.where(kept[..., None], view.pixels, noise), 255 * kept])
        Image.fromarray(np.uint8(pixels)).save(folder / "images" / view.name)
    distances = np.linalg.norm(fit(folder).gaussians.means - sphere, axis=1)
    assert len(distances) > 500 and np.mean(distances < 0.65) > 0.97 and distances.max() < 1.2


def test_a_masked_passer_by(tmp_path, fit, reference):
    pixels, mask = TRAINED[1].pixels.copy(), np.full((150, 200), 255, np.uint8)
    pixels[50:90, 60:100], mask[50:90, 60:100] = (255, 0, 255), 0
    (tmp_path / "masks").mkdir()
    Image.fromarray(mask).save(tmp_path / "masks/2.png")
    scene = fit(with_middle(tmp_path, replace(TRAINED[1], pixels=pixels)), "--masks", tmp_path / "masks")
    assert_same(scene.render(NEW.camera), reference)


@pytest.mark.parametrize("binary", [False, True])
def test_a_distorted_camera(folder, fit, reference, binary):
    c = TRAINED[0].camera
    centres, opencv = c.pixel_centres().reshape(-1, 1, 2), np.array([-0.1, 0, 0, 0])
    straight = cv2.undistortPoints(centres, c.intrinsics, opencv, P=c.intrinsics).reshape(150, 200, 2)
    for view in TRAINED:
        wider = replace(view.camera, width=220, height=170, cx=c.cx + 10, cy=c.cy + 10)
        pixels = cv2.remap(raycast.cast(wider).pixels, np.float32(straight + 9.5), None, cv2.INTER_CUBIC)
        Image.fromarray(pixels).save(folder / "images" / view.name)
    model = folder / "sparse/0"
    (model / "cameras.txt").write_text(
        "".join(f"{i} SIMPLE_RADIAL 200 150 {c.fx} {c.cx} {c.cy} -0.1\n" for i in (1, 2, 3))
    )
    if binary:
        colmap().Reconstruction(model).write_binary(model)
        for text in model.glob("*.txt"):
            text.unlink()
    assert_same(fit(folder).render(NEW.camera), reference)


def test_cameras_without_a_points_file(folder, fit, reference):
    (folder / "sparse/0/points3D.txt").unlink()
    assert_same(fit(folder).render(NEW.camera), reference, 0.01)


def test_no_cameras_at_all(folder, fit):
    shutil.rmtree(folder / "sparse")
    scene = fit(folder)
    assert scene.solved and psnr(scene.render(scene.cameras["2"]).pixels, TRAINED[1].pixels) > 30


def test_a_moved_and_scaled_world_survives_in_the_ply_too(tmp_path, fit, reference):
    def moved(camera):
        return camera.rebased(np.full(3, -1e4), 0.01)

    scene = fit(raycast.write(tmp_path / "far", [replace(view, camera=moved(view.camera)) for view in TRAINED]))
    for loaded in (scene, fewsplat.Scene.load(tmp_path / "out/scene.ply")):
        render = loaded.render(moved(NEW.camera))
        assert_same(replace(render, depth=render.depth / 100), reference, 0.7)


def test_copies_of_one_photo(tmp_path, refused):
    copies = [replace(TRAINED[0], name=f"copy{i}.png") for i in range(3)]
    for cameras in (True, False):
        line = refused("fit", raycast.write(tmp_path / str(cameras), copies, cameras), "-o", tmp_path / "out")
        assert "copy0.png" in line


@pytest.mark.parametrize("cameras", [True, False])
def test_an_unrelated_photo_is_named_and_left_out(tmp_path, run, reference, cameras):
    stranger = raycast.cast(raycast.arc_camera(14), seed=1, name="stranger.png")
    printed = run("fit", raycast.write(tmp_path / "input", [*TRAINED, stranger], cameras), "-o", tmp_path / "out")
    scene = fewsplat.Scene.load(tmp_path / "out")
    assert "stranger.png" in printed and list(scene.cameras) == ["0", "2", "4"]
    if cameras:
        assert_same(scene.render(NEW.camera), reference, 0.5)


@pytest.mark.parametrize("cameras", [True, False])
def test_photos_without_texture_are_named(tmp_path, refused, cameras):
    grey = [replace(view, pixels=np.full_like(view.pixels, 120 + i)) for i, view in enumerate(TRAINED)]
    assert "2.png" in refused("fit", raycast.write(tmp_path / "input", grey, cameras), "-o", tmp_path / "out")


@pytest.mark.parametrize("cameras", [True, False])
def test_a_camera_that_only_turned(tmp_path, refused, cameras):
    start = TRAINED[1].camera
    turns = [rigid(from_axis_angle(np.array([0.02 * i, 0.08 * i, 0])), np.zeros(3)) for i in (-1, 0, 1)]
    views = [raycast.cast(start.posed(turn @ start.cam_from_world), name=f"{i}.png") for i, turn in enumerate(turns)]
    assert "parallax" in refused("fit", raycast.write(tmp_path / "input", views, cameras), "-o", tmp_path / "out")


@pytest.mark.parametrize("mistake", [np.linalg.inv, lambda pose: np.diag([1, -1, -1, 1]) @ pose])
def test_a_wrong_pose_convention(tmp_path, refused, mistake):
    views = [replace(view, camera=view.camera.posed(mistake(view.camera.cam_from_world))) for view in TRAINED]
    assert "disagree" in refused("fit", raycast.write(tmp_path / "input", views), "-o", tmp_path / "out")


@pytest.mark.parametrize(("megabytes", "read"), [(2, 1), (6, 3)])
def test_photos_too_large_for_memory_stop_at_once_and_name_a_size_that_works(
    folder, run, refused, tmp_path, monkeypatch, megabytes, read
):
    checked, check = [], load.require_room
    monkeypatch.setattr(memory, "installed", lambda: megabytes * 2**20)
    monkeypatch.setattr(load, "require_room", lambda *given: checked.append(1) or check(*given))
    command = "depth", folder, "-o", tmp_path / "out"
    size = re.search(r"3 photos of 200 px need over .* --size (\d+)", refused(*command))[1]
    assert len(checked) == read and not (tmp_path / "out").exists()
    run(*command, "--size", size)
