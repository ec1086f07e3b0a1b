from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast
from poses import scenes
from poses.scenes import focal_error, photo, rotation_error, shape_error, unposed

from fewsplat.capture.lens import distort
from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Distortion
from fewsplat.capture.sensor import read_sensor
from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.mono.maps import MonoMap
from fewsplat.evaluate.cameras import pair_errors
from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.matching.pair import match_pair
from fewsplat.matching.picture import picture
from fewsplat.matching.sift import FULL, QUICK, SLANTED, Sift
from fewsplat.poses.locate import locate
from fewsplat.poses.solve import solve_cameras
from fewsplat.runtime.errors import InputError

SMALL_STEPS = (0.3, 0.0, 0.1), (0.1, 0.3, -0.2)


def never(photo):
    raise AssertionError("monocular depth was not needed")


def turned(view, name, vector):
    """The view from the same spot, after a turn."""
    pose = rigid(from_axis_angle(np.array(vector)), np.zeros(3)) @ view.camera.cam_from_world
    return raycast.cast(view.camera.posed(pose), name=name)


@pytest.fixture(scope="module")
def solved():
    return solve_cameras(unposed(*scenes.views()), mono=never)


def test_three_photos_get_their_true_cameras(solved):
    assert solved.posed
    assert rotation_error(solved.photos, scenes.views()) < 0.15
    assert focal_error(solved.photos, scenes.views()) < 0.01
    assert shape_error(solved.photos, scenes.views()) < 0.01


def test_points_lie_on_the_scene(solved):
    view, (pixels, depths) = scenes.view(0), solved.photos[0].camera.project(solved.points)
    inside = ((pixels > 0) & (pixels < (256, 192))).all(axis=1)
    ratios = depths[inside] / view.depth[tuple(pixels[inside, ::-1].astype(int).T)]
    assert inside.sum() > 1000
    assert np.median(np.abs(ratios / np.median(ratios) - 1)) < 0.01


def test_the_world_is_upright_centred_and_a_few_units_across(solved):
    found, true = solved.photos[0].camera, scenes.view(0).camera
    assert found.rotation[:, 1] @ true.rotation[:, 1] > np.cos(np.radians(8))
    assert np.abs(np.median(solved.points, axis=0)).max() < 0.3
    assert all(3 < np.linalg.norm(each.camera.centre) < 5 for each in solved.photos)


def test_a_second_run_gives_the_same_bits(solved):
    again = solve_cameras(unposed(*scenes.views()))
    assert np.array_equal(again.points, solved.points)


def test_two_photos_are_enough():
    assert rotation_error(solve_cameras(unposed(*scenes.views(2))).photos, scenes.views(2)) < 0.7


def test_equal_sizes_do_not_force_one_focal_length():
    views = [scenes.view(0), scenes.view(1, 380.0), scenes.view(2), scenes.view(3, 290.0)]
    found = solve_cameras(unposed(*views)).photos
    assert focal_error(found, views) < 0.02
    assert rotation_error(found, views) < 0.3


def test_a_portrait_a_smaller_and_a_darker_photo_join_the_rest():
    a, b, c, d = scenes.views(4)
    small = cv2.resize(c.pixels, (172, 129), interpolation=cv2.INTER_AREA)
    changed = (
        photo(b, pixels=np.rot90(b.pixels).copy()),
        photo(c, pixels=small),
        photo(d, pixels=np.uint8(d.pixels * 0.6)),
    )
    roll = rigid(from_axis_angle(np.array([0, 0, -np.pi / 2])), np.zeros(3))
    true = (
        a,
        replace(b, camera=b.camera.posed(roll @ b.camera.cam_from_world)),
        replace(c, camera=c.camera.resized(172, 129)),
        d,
    )
    found = solve_cameras(unposed(a, *changed)).photos
    assert rotation_error(found, true) < 0.3
    assert focal_error(found, true) < 0.02


def test_barrel_distortion_is_found_and_removed():
    views, wide = scenes.views(), [scenes.view(i, size=(288, 216)) for i in range(3)]
    barrel = Distortion("SIMPLE_RADIAL", (-0.15,))
    bent = [photo(v, pixels=distort(w.pixels, w.camera, v.camera, barrel)) for v, w in zip(views, wide, strict=True)]
    found = solve_cameras(unposed(*bent)).photos
    assert found[0].source.distortion.coefficients[0] == pytest.approx(-0.15, abs=0.015)
    assert np.abs(found[0].pixels - views[0].pixels.astype(float))[20:-20, 20:-20].mean() < 2.5


def test_exif_settles_a_focal_length_that_an_orbit_leaves_open():
    camera = replace(scenes.view(0).camera, fx=520.0, fy=520.0)
    poses = [rigid(from_axis_angle(np.array([0, turn, 0])), np.array([0, 0, 5.0])) for turn in (-0.15, 0.15)]
    views = [raycast.cast(camera.posed(pose), name=f"{i}.png") for i, pose in enumerate(poses)]
    told = [photo(view, camera=view.camera.posed(np.eye(4)), focal_from_exif=True) for view in views]
    assert rotation_error(solve_cameras(unposed(*told)).photos, views) < 0.5


def test_exif_that_the_photos_contradict_is_overruled():
    views = scenes.views()
    told = [photo(view, camera=replace(view.camera, fx=170, fy=170), focal_from_exif=True) for view in views]
    assert focal_error(solve_cameras(unposed(*told)).photos, views) < 0.02


@pytest.mark.parametrize("stranger", [scenes.view(3, seed=1).pixels, scenes.view(0).pixels], ids=["unrelated", "copy"])
def test_a_photo_that_adds_no_view_is_named_and_left_out(stranger, caplog):
    views = scenes.views()
    found = solve_cameras(unposed(*views, photo(views[0], name="other.png", pixels=stranger)))
    assert rotation_error(found.photos, views) < 0.15
    assert [message.split(":")[0] for message in caplog.messages] == ["Left out other.png"]


@pytest.mark.parametrize("count", [1, 3])
def test_copies_of_one_photo_stop(count):
    with pytest.raises(InputError, match=r"0\.png.*only one distinct view"):
        solve_cameras(unposed(*(photo(scenes.view(0), name=f"{i}.png") for i in range(count))))


def test_a_recompressed_copy_has_no_parallax():
    view = scenes.view(0)
    lossy = cv2.imdecode(cv2.imencode(".jpg", view.pixels)[1], cv2.IMREAD_COLOR)
    with pytest.raises(InputError, match=r"0\.png, copy\.jpg have no parallax"):
        solve_cameras(unposed(view, photo(view, name="copy.jpg", pixels=lossy)))


def test_a_camera_that_only_turned_stops():
    view = scenes.view(0)
    with pytest.raises(InputError, match=r"0\.png, a\.png, b\.png have no parallax"):
        solve_cameras(unposed(view, turned(view, "a.png", (0, 0.2, 0)), turned(view, "b.png", (0.1, -0.1, 0.05))))


def test_one_turn_on_the_spot_among_moves_is_placed(caplog):
    views = [*scenes.views(), turned(scenes.view(0), "a.png", (0, 0.15, 0))]
    assert rotation_error(solve_cameras(unposed(*views)).photos, views) < 0.2
    assert not caplog.messages


@pytest.mark.parametrize("degrees", [0, 4])
def test_a_turn_during_one_exposure_is_called_uncertain(degrees, caplog):
    cameras = [scenes.view(0).camera]
    cameras += [cameras[0].posed(rigid(np.eye(3), np.array(step)) @ cameras[0].cam_from_world) for step in SMALL_STEPS]
    views = [raycast.cast(camera, name=f"{i}.png") for i, camera in enumerate(cameras)]
    grid = cameras[0].pixel_centres() - (128, 96)
    rolled = (grid @ (1, 1j)) * np.exp(1j * np.radians(degrees) * grid[..., 1] / 192) + (127.5 + 95.5j)
    pixels = cv2.remap(views[1].pixels, np.float32(rolled.real), np.float32(rolled.imag), cv2.INTER_CUBIC)
    views[1] = replace(views[1], pixels=pixels)
    solve_cameras(unposed(*(photo(v, camera=v.camera.posed(np.eye(4)), focal_from_exif=True) for v in views)))
    assert ("is uncertain" in caplog.text) == bool(degrees)


@pytest.mark.parametrize("kind", ["disjoint", "flat"])
def test_photos_with_nothing_in_common_stop(kind):
    view = scenes.view(0)
    halves = (
        (view.pixels[:, :128], view.pixels[:, 128:])
        if kind == "disjoint"
        else (0 * view.pixels + 90, 0 * view.pixels + 99)
    )
    with pytest.raises(InputError, match=r"a\.png, b\.png cannot be joined"):
        solve_cameras(unposed(photo(view, name="a.png", pixels=halves[0]), photo(view, name="b.png", pixels=halves[1])))


def test_a_flat_wall_gets_the_true_one_of_its_two_poses():
    poster, views = raycast.views(1, 400, 300)[0].pixels, scenes.views()
    plane = np.array([[0.015, 0, -3], [0, 0.015, -2.2], [0, 0, 0], [0, 0, 1]])
    to_opencv = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])
    warps = [to_opencv @ view.camera.intrinsics @ view.camera.cam_from_world[:3] @ plane for view in views]
    photos = [
        photo(view, pixels=cv2.warpPerspective(poster, warp, (256, 192)))
        for view, warp in zip(views, warps, strict=True)
    ]
    assert rotation_error(solve_cameras(unposed(*photos)).photos, views) < 0.5


@pytest.mark.parametrize("kind", ["depth", "disparity", "unknown"])
def test_monocular_depth_carries_scale_across_a_photo_whose_neighbours_share_nothing(kind, caplog):
    true, capture = apart()
    views = {view.name: view for view in true}

    def mono(photo):
        depth = views[photo.name].depth
        return MonoMap(3 * depth + 0.4 if kind == "depth" else 7 / depth - 0.8, kind)

    if kind == "depth":
        assert len(solve_cameras(capture).photos) == 2
        assert "Left out" in caplog.text
    found = solve_cameras(capture, mono=mono).photos
    assert rotation_error(found, views.values()) < 1
    assert shape_error(found, views.values()) < 0.05


def test_one_more_photo_is_located_and_a_stranger_is_not():
    capture, extra = raycast.capture(scenes.views()), scenes.view(3)
    found, stranger = locate([photo(extra), photo(scenes.view(3, seed=1))], capture)
    assert np.abs(found.cam_from_world - extra.camera.cam_from_world).max() < 0.01
    assert stranger is None


def test_fountain_is_solved_to_a_fifth_of_a_degree(data):
    scene, names = data / "static/fountain", ("0002", "0005", "0008")
    found = solve_cameras(load_capture(scene, CaptureSettings(names, unposed=True))).photos
    true = load_capture(scene, CaptureSettings(names)).photos
    assert rotation_error(found, true) < 0.2
    assert focal_error(found, true) < 0.02


def test_chance_matches_between_real_scenes_place_nothing(data):
    strangers = (("fern", "IMG_4027"), ("family", "000301"))
    photos = [load_capture(data / "static" / s, CaptureSettings((n,), unposed=True)).photos[0] for s, n in strangers]
    with pytest.raises(InputError, match="too little in common"):
        solve_cameras(unposed(*photos))


def test_an_orbit_of_two_without_exif_is_called_uncertain(caplog):
    camera = replace(scenes.view(0).camera, fx=520.0, fy=520.0)
    poses = [rigid(from_axis_angle(np.array([0, turn, 0])), np.array([0, 0, 5.0])) for turn in (-0.15, 0.15)]
    solve_cameras(unposed(*(raycast.cast(camera.posed(pose), name=f"{i}.png") for i, pose in enumerate(poses))))
    assert ".png is uncertain" in caplog.text


def apart():
    """Three views and their photos, masked so that the outer two share no point."""
    left, middle, right = views = scenes.views()

    def side(view, sign):
        world = view.camera.unproject(view.camera.pixel_centres(), view.depth)
        return photo(view, mask=sign * (middle.camera.project(world)[0][..., 0] - 128) > 8)

    return views, unposed(side(left, -1), middle, side(right, 1))


@pytest.mark.parametrize("share", [1, 0.01], ids=["dense", "sparse"])
def test_a_sensor_carries_scale_across_a_photo_whose_neighbours_share_nothing(share, caplog):
    (views, capture), rng = apart(), np.random.default_rng(0)
    readings = {view.name: view.depth * (rng.random(view.depth.shape) < share) for view in views}
    found = solve_cameras(capture, mono=never, readings=readings).photos
    assert rotation_error(found, views) < 0.5
    assert shape_error(found, views) < 0.03
    assert not caplog.messages


def test_depth_of_another_picture_is_named_and_bends_no_camera(caplog):
    views = scenes.views()
    readings = {view.name: view.depth for view in views} | {"1.png": views[1].depth[::-1].copy()}
    found = solve_cameras(unposed(*views), readings=readings).photos
    assert rotation_error(found, views) < 0.15
    assert [message.split(" contradicts")[0] for message in caplog.messages] == ["The sensor's depth for 1.png"]


def walk(data, *frames, sensor=False):
    """The solved and the true photos among these frames of a walk over a plain carpet."""
    scene, names = data / "rgbd/hololens", tuple(f"{frame:05d}" for frame in frames)
    capture = load_capture(scene, CaptureSettings(names, unposed=True))
    readings = {
        each.name: read_sensor(scene / "depth" / f"{each.stem}.png", each, SensorSettings())
        for each in capture.photos
        if sensor
    }
    found = solve_cameras(capture, readings=readings).photos
    return found, load_capture(scene, CaptureSettings(tuple(each.stem for each in found))).photos


def test_a_photo_tied_by_a_floor_gets_the_true_one_of_its_two_poses(data):
    found, true = walk(data, 201, 209, 217, 225)
    assert len(found) == 4
    assert rotation_error(found, true) < 2
    assert shape_error(found, true) < np.log(1.3)


@pytest.mark.parametrize("frames", [(238, 250), (223, 225, 231)], ids=["two answers", "loose baseline"])
def test_a_pose_that_only_a_sensor_settles_is_called_uncertain_without_one(data, frames, caplog):
    assert rotation_error(*walk(data, *frames, sensor=True)) < 4
    caplog.clear()
    walk(data, *frames)
    assert "is uncertain" in caplog.text


@pytest.mark.parametrize(
    ("frames", "warned"),
    [((193, 195, 197), True), ((213, 225, 227), True), ((240, 250), True), ((207, 215, 217), False)],
    ids=["short baselines", "fast pan", "two on a plane", "steady"],
)
def test_a_baseline_that_rolling_shutter_bends_is_called_uncertain(data, frames, warned, caplog):
    found, true = ([each.camera for each in photos] for photos in walk(data, *frames))
    assert ("is uncertain" in caplog.text) == warned
    assert warned or pair_errors(true, found).max() < 3


def test_a_speck_that_matches_a_whole_wall_ties_nothing(data):
    capture = load_capture(data / "rgbd/hololens", CaptureSettings(("00219", "00240"), unposed=True))
    first, second = map(picture, capture.photos)
    assert all(match_pair(first, second, Sift(look)(first, second)) is None for look in (QUICK, FULL, SLANTED))
