"""Which files are taken as photos, and under which names."""

import shutil
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
import raycast
from PIL import Image

from fewsplat.capture.load import list_views


def names(capture):
    return [photo.name for photo in capture.photos]


def test_a_clean_scene_without_points_loads_exactly_and_silently(scene, views, load, check, caplog):
    capture = load(scene)
    check.same(capture.photos, views)
    assert capture.posed and capture.points is None and not caplog.records
    assert all(photo.mask is None for photo in capture.photos)
    assert list_views(scene) == ["0", "1", "2", "3"]


@pytest.mark.parametrize("unposed", [False, True])
def test_clutter_and_our_own_outputs_are_not_photos(scene, views, load, unposed):
    for folder in scene, scene / "images":
        for name in ".DS_Store", "._a.jpg", "notes.txt":
            (folder / name).write_text("clutter")
        for output, marker in ("out", "report.json"), ("eval", "metrics.json"):
            raycast.write(folder / output, [replace(views[0], name="9.png")])
            (folder / output / marker).write_text("{}")
        (folder / "renders").mkdir()
        shutil.copy(scene / "images/0.png", folder / "renders")
    assert names(load(scene, unposed=unposed)) == ["0.png", "1.png", "2.png", "3.png"]
    assert names(load(scene / "images")) == ["0.png", "1.png", "2.png", "3.png"]


def test_2_comes_before_10(tmp_path, views, load):
    raycast.write(tmp_path, [replace(views[0], name=f"{i}.png") for i in range(12, 0, -1)])
    expected = [f"{i}.png" for i in range(1, 13)]
    assert names(load(tmp_path)) == names(load(tmp_path, unposed=True)) == expected


@pytest.mark.parametrize("on_disk", ["café 1/a (2).JPG", unicodedata.normalize("NFD", "Café 1/A (2).jpg")])
def test_spaces_accents_and_letter_case_in_names_do_not_matter(tmp_path, views, load, check, on_disk):
    raycast.write(tmp_path, [*views[:3], replace(views[3], name="café 1/a (2).JPG")])
    shutil.rmtree(tmp_path / "images/café 1")
    raycast.write(tmp_path, [replace(views[3], name=on_disk)], cameras=False)
    capture = load(tmp_path)
    check.same(capture.photos, views, error=1.5)
    assert names(capture)[3] == names(load(tmp_path, unposed=True))[3] == on_disk
    assert names(load(tmp_path, views=("a (2)",))) == [on_disk]


@pytest.mark.parametrize("folder", ["Images", "images_4", "photos", "."])
def test_photos_are_found_in_the_usual_places(scene, views, load, check, folder):
    (scene / "images").rename(scene / "moved")
    shutil.copytree(scene / "moved", scene / folder, dirs_exist_ok=True)
    shutil.rmtree(scene / "moved")
    check.same(load(scene).photos, views)


def test_views_choose_photos_and_nothing_else_is_used(scene, views, load, check):
    (scene / "sparse/0/points3D.txt").write_text("1 0.5 1 2 0 0 0 0.1 1 0\n")
    assert load(scene).points.tolist() == [[0.5, 1, 2]]
    (scene / "images/1.png").write_text("never decoded")
    capture = load(scene, views=("2", "0.png", "0"))
    check.same(capture.photos, [views[0], views[2]])
    assert capture.points is None
    check.stops(scene, "no photo 7; it has 0, 1, 2, 3", views=("0", "7"))


def test_a_photo_without_a_camera_is_left_out_and_a_camera_without_a_photo_too(scene, load, check, caplog):
    (scene / "images/3.png").rename(scene / "images/extra.png")
    assert names(load(scene)) == ["0.png", "1.png", "2.png"]
    assert "3.png: named in" in caplog.text and "extra.png: no camera" in caplog.text
    check.stops(scene, r"extra\.png has no camera", views=("0", "extra"))


def test_a_second_model_is_named_if_photos_lack_cameras(scene, views, load, caplog):
    shutil.copytree(scene / "sparse/0", scene / "sparse/1")
    assert len(load(scene).photos) == 4 and not caplog.records
    assert len(load(raycast.write(scene, views[:2])).photos) == 2
    assert f"COLMAP also made {scene / 'sparse/1'}, which" in caplog.text


def test_a_model_of_other_photos_stops_unless_it_is_ignored(scene, load, check):
    for path in list((scene / "images").iterdir()):
        path.rename(path.with_name(f"other{path.name}"))
    check.stops(scene, r"names 0\.png.* holds other0\.png")
    assert not load(scene, unposed=True).posed


def test_two_photos_with_one_stem_stop_unless_only_one_is_used(scene, views, load, check):
    raycast.write(scene, [replace(views[1], name="0.jpg")], cameras=False)
    check.stops(scene, r"0\.jpg and 0\.png .* share the stem", unposed=True)
    assert names(load(scene, unposed=True, views=("0.jpg", "1"))) == ["0.jpg", "1.png"]
    check.same(load(scene, views=("0", "1")).photos, views[:2])


def test_nothing_to_use_stops_with_what_is_accepted(tmp_path, check):
    check.stops(tmp_path, "holds no photos; give a folder of photos .* or one video")
    check.stops(tmp_path / "mistyped", "mistyped does not exist; give a folder of photos")


def test_a_folder_for_each_camera_is_refused(tmp_path, views, check):
    raycast.write(tmp_path, [replace(views[0], name=f"cam{i}/0.png") for i in (0, 1)], cameras=False)
    (tmp_path / "images").rename(tmp_path / "rig")
    check.stops(tmp_path / "rig", r"several folders of photos \(cam0, cam1\)")


def test_too_many_photos_are_thinned_evenly_and_the_others_never_decoded(tmp_path, load, caplog):
    for number in range(599):
        path = tmp_path / f"{number}.bmp"
        path.touch() if number % 2 else Image.new("L", (16, 16)).save(path)
    assert names(load(tmp_path)) == [f"{number}.bmp" for number in range(0, 599, 2)]
    assert "Using 300 of the 599 photos" in caplog.text


def test_a_video_or_a_colmap_mask_among_photos_is_not_one_of_them(scene, load, caplog):
    shutil.copy(scene / "images/0.png", scene / "images/0.png.png")
    (scene / "images/0.MOV").touch()
    assert names(load(scene / "images")) == ["0.png", "1.png", "2.png", "3.png"]
    assert "Left out 0.MOV" in caplog.text


@pytest.mark.parametrize(
    ("photo", "other"),
    [
        ("frame00000{}.jpg", "depth00000{}.png"),
        ("frame-{}.color.png", "frame-{}.depth.png"),
        ("IMG_{}.JPG", "IMG_{} Mask.PNG"),
        ("{}.png", "{}_normal.tiff"),
    ],
)
def test_maps_beside_their_photos_are_not_photos(tmp_path, views, load, caplog, photo, other):
    for number, view in enumerate(views):
        Image.fromarray(view.pixels).save(tmp_path / photo.format(number))
        Image.fromarray(np.uint16(1000 * view.depth)).save(tmp_path / other.format(number))
    assert names(load(tmp_path)) == [photo.format(number) for number in range(4)]
    assert f"Left out {other.format(0)}, " in caplog.text


def test_photos_that_are_only_named_like_maps_are_kept(tmp_path, views, load):
    photos = ["1.png", "damask 1.png", "depth 2.png", "mask 1.jpg", "mask 2.png"]
    for name in photos:
        Image.fromarray(views[0].pixels).save(tmp_path / name)
    assert names(load(tmp_path)) == photos


def test_pictures_that_are_passed_over_are_named(scene, load, caplog):
    images = scene / "images"
    (images / "2.png").rename(images / "2.jfif"), (images / "3.png").rename(scene / "3.png")
    (images / "0.DNG").touch(), (images / "7.DNG").touch()
    assert names(load(scene, unposed=True)) == ["0.png", "1.png", "2.jfif"]
    assert "Left out 7.DNG: raw" in caplog.text and f"the photos in {scene};" in caplog.text
