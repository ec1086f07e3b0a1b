"""Photos whose depth cannot be measured are named, with the cause."""

from dataclasses import replace

import numpy as np
import pytest
import raycast
from scipy.spatial.transform import Rotation

from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.prior import UNKNOWN, VERIFIED
from fewsplat.geometry.camera import rigid
from fewsplat.runtime.errors import InputError


def estimate(views):
    return estimate_priors(raycast.capture(views))


def turned(view, degrees, name, move=0.0):
    turn = rigid(Rotation.from_euler("y", degrees, degrees=True).as_matrix(), np.array([move, 0, 0]))
    return raycast.cast(view.camera.posed(turn @ view.camera.cam_from_world), name=name)


def grey(view):
    return replace(view, pixels=np.full_like(view.pixels, 128))


def unrelated(view):
    return raycast.cast(view.camera, seed=5, name=view.name)


def test_one_photo_or_its_copies_stop():
    views = raycast.views(3)
    same_camera = [replace(views[0], name=view.name) for view in views]
    same_picture = [replace(view, pixels=views[0].pixels) for view in views]
    for photos in (views[:1], same_camera, same_picture):
        with pytest.raises(InputError, match=r"0\.png.*no parallax"):
            estimate(photos)


@pytest.mark.parametrize("move", [0, 1e-7, 1e-3])
def test_a_camera_that_only_turned_stops(move):
    view = raycast.views(3)[0]
    with pytest.raises(InputError, match=r"0\.png, a, b: no parallax"):
        estimate([view, turned(view, 6, "a", move), turned(view, -7, "b", -move)])


def test_flat_grey_stops():
    with pytest.raises(InputError, match=r"0\.png, 1\.png, 2\.png: no texture"):
        estimate([grey(view) for view in raycast.views(3)])


def test_photos_that_do_not_overlap_stop():
    left, right = raycast.views(2)
    with pytest.raises(InputError, match="a, b: nothing matches"):
        estimate([turned(left, 35, "a"), turned(right, -35, "b")])


@pytest.mark.parametrize("mistake", [np.linalg.inv, lambda pose: np.diag([1, -1, -1, 1]) @ pose])
def test_poses_in_the_wrong_convention_do_not_pass_in_silence(mistake, caplog):
    """`check_cameras` names the convention. Stereo by itself must still point at the cameras."""
    try:
        estimate([replace(v, camera=v.camera.posed(mistake(v.camera.cam_from_world))) for v in raycast.views(3)])
        said = caplog.text
    except InputError as error:
        said = str(error)
    assert "the cameras" in said


@pytest.mark.parametrize(("spoil", "cause"), [(grey, "no texture"), (unrelated, "nothing matches")])
def test_one_bad_photo_is_named_and_leaves_the_others_the_same(spoil, cause, caplog):
    views = raycast.views(4)
    priors = estimate([views[0], spoil(views[1]), *views[2:]])
    assert len(caplog.messages) == 1
    assert f"No depth for 1.png: {cause}" in caplog.text
    bad = priors.pop(1)
    assert (bad.trust == UNKNOWN).all()
    assert not bad.depth.any()
    for prior, clean in zip(priors, estimate([views[0], *views[2:]]), strict=True):
        np.testing.assert_array_equal(prior.depth, clean.depth)


def test_a_copy_and_a_turned_view_among_good_photos_get_their_depth(caplog):
    views = raycast.views(2)
    views += [replace(views[0], name="copy"), turned(views[1], 4, "turned")]
    for prior, view in zip(estimate(views), views, strict=True):
        assert np.median(np.abs(prior.depth / view.depth - 1)) < 0.01
    assert not caplog.messages


@pytest.mark.parametrize(
    ("scene", "views"),
    [("buddha", "00028 00042 00046"), ("sacre_coeur", "02928139_3448003521 03903474_1471484089 93341989_396310999")],
)
def test_hard_honest_photos_run(data, scene, views):
    capture = load_capture(data / "static" / scene, CaptureSettings(views=tuple(views.split())))
    assert all((prior.trust == VERIFIED).mean() > 0.08 for prior in estimate_priors(capture))


def test_a_photo_close_to_all_the_others_keeps_its_depth(caplog):
    views = raycast.views(3, step=0.4)
    for prior, view in zip(estimate(views), views, strict=True):
        assert np.median(np.abs(prior.depth / view.depth - 1)) < 0.03
    assert "1.png: depth is mostly guessed" in caplog.text


def test_a_second_shot_from_almost_the_same_spot_costs_no_depth():
    views = raycast.views(3, step=12.0)
    priors = estimate([*views, turned(views[1], 3, "again.png", move=1e-4)])
    assert min(np.mean(prior.trust == VERIFIED) for prior in priors) > 0.6


def test_a_camera_that_is_wrongly_far_away_does_not_make_the_others_one_spot():
    *views, last = raycast.views(4)
    priors = estimate([*views, replace(last, camera=last.camera.rebased(np.array([900.0, 0, 0])))])
    assert [np.mean(prior.trust == VERIFIED) > 0.6 for prior in priors] == [True, True, True, False]
