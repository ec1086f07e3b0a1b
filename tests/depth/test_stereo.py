"""Depth from ray-cast photos, against their exact depth."""

import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast

from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Capture, Photo
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.prior import PROPOSED, UNKNOWN, VERIFIED
from fewsplat.depth.settings import DepthSettings
from fewsplat.depth.stereo.sources import best_sources, grid
from fewsplat.geometry.camera import rigid


def estimate(views, seed=0):
    return estimate_priors(raycast.capture(views), DepthSettings(seed))


def right(prior, view):
    return np.abs(prior.depth / view.depth - 1) < 0.03


def assert_accurate(views, overall=0.94, verified=0.6):
    for prior, view in zip(estimate(views), views, strict=True):
        assert prior.depth.shape == view.depth.shape
        assert (prior.trust != UNKNOWN).all()
        assert right(prior, view).mean() > overall
        assert (prior.trust == VERIFIED).mean() > verified
        assert right(prior, view)[prior.trust == VERIFIED].mean() > 0.97


@pytest.mark.parametrize("count", [2, 3, 9])
def test_depth_is_right_nearly_everywhere(count):
    assert_accurate(raycast.views(count))


def test_wide_baselines_match():
    assert_accurate(raycast.views(3, step=25.0), overall=0.88, verified=0.45)


def test_normals_are_unit_and_follow_the_surface():
    views = raycast.views(3)
    for prior, view in zip(estimate(views), views, strict=True):
        assert (prior.depth.dtype, prior.normal.dtype, prior.trust.dtype) == (np.float32, np.float32, np.uint8)
        np.testing.assert_allclose(np.linalg.norm(prior.normal, axis=-1), 1, atol=1e-5)
        assert np.median((prior.normal * view.normal).sum(-1)) > np.cos(np.radians(10))


def test_what_one_view_alone_sees_is_continued_but_not_verified():
    views = raycast.views(2, step=16.0)
    view, prior = views[0], estimate(views)[0]
    pixels, _ = views[1].camera.project(view.camera.unproject(view.camera.pixel_centres(), view.depth))
    alone = ((pixels < -2) | (pixels > (202, 152))).any(-1)
    assert alone.mean() > 0.05
    assert (prior.trust[alone] == PROPOSED).mean() > 0.98
    assert right(prior, view)[alone].mean() > 0.85


def test_a_blank_patch_of_wall_is_filled_but_not_verified():
    views, blanks = [], []
    for view in raycast.views(3):
        x, y, z = np.moveaxis(view.camera.unproject(view.camera.pixel_centres(), view.depth), -1, 0)
        blanks.append((np.abs(x - 0.5) < 1) & (np.abs(y + 0.7) < 0.5) & (z > 1.2))
        views.append(replace(view, pixels=np.where(blanks[-1][..., None], np.uint8(200), view.pixels)))
    prior, inner = estimate(views)[1], cv2.erode(np.uint8(blanks[1]), np.ones((13, 13))) > 0
    assert inner.sum() > 800
    assert (prior.trust[inner] == PROPOSED).all()
    assert right(prior, views[1])[inner].mean() > 0.95


def test_a_rolled_camera_and_a_smaller_photo_keep_the_geometry():
    first, second, third = raycast.views(3)
    c = first.camera
    turn = rigid(np.array([[0, 1, 0], [-1, 0, 0], [0, 0, 1]]), np.zeros(3))
    portrait = replace(c, width=c.height, height=c.width, cx=c.cy, cy=c.width - c.cx)
    rolled = raycast.cast(portrait.posed(turn @ c.cam_from_world))
    assert_accurate([rolled, second, raycast.cast(third.camera.resized(151, 113))], overall=0.92)


def test_an_exposure_change_keeps_the_geometry():
    views = raycast.views(3)
    views[1] = replace(views[1], pixels=np.uint8(views[1].pixels * (0.6, 0.6, 0.5)))
    assert_accurate(views)


@pytest.mark.parametrize(("scale", "shift"), [(100, 1e6), (1e-6, 0), (1, 1e6)])
def test_depth_follows_a_moved_and_scaled_world(scale, shift):
    origin = np.full(3, -shift / scale)
    views = raycast.views(3)
    assert_accurate([replace(v, camera=v.camera.rebased(origin, 1 / scale), depth=v.depth * scale) for v in views])


def test_masked_pixels_are_unknown_and_have_no_effect():
    views = raycast.views(3)
    mask = np.ones((150, 200), bool)
    mask[41:90, 63:121] = False

    def with_passer_by(colour):
        photos = list(raycast.capture(views).photos)
        photos[1] = Photo("1.png", np.where(mask[..., None], views[1].pixels, colour), views[1].camera, mask)
        return estimate_priors(Capture(tuple(photos), posed=True))

    priors, others = with_passer_by(np.uint8(255)), with_passer_by(views[0].pixels)
    np.testing.assert_array_equal(priors[1].trust != UNKNOWN, mask)
    np.testing.assert_array_equal(priors[1].depth > 0, mask)
    assert right(priors[1], views[1])[mask].mean() > 0.94
    for prior, other in zip(priors, others, strict=True):
        np.testing.assert_array_equal(prior.depth, other.depth)


def test_sources_are_neither_too_close_nor_too_far():
    cameras = [raycast.arc_camera(degrees) for degrees in (0, 0.3, 9, -10, 60, 170)]
    assert set(best_sources(cameras, 0, range(1, 6), grid(cameras[0], 1 / 4.5), 2)) == {2, 3}


def test_only_the_seed_changes_the_bits(tmp_path):
    script = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'pycolmap', 'poselib', 'av']))\n"
        "import numpy, raycast; from fewsplat.depth.estimate import estimate_priors\n"
        "numpy.save(sys.argv[1], [p.depth for p in estimate_priors(raycast.capture(raycast.views(3)))])"
    )
    depths = [prior.depth for prior in estimate(raycast.views(3))]
    for threads in ("1", "5"):
        environment = {**os.environ, "NUMBA_NUM_THREADS": threads, "PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-c", script, tmp_path / "depth.npy"], env=environment, check=True)
        np.testing.assert_array_equal(np.load(tmp_path / "depth.npy"), depths)
    assert not np.array_equal(estimate(raycast.views(3), seed=-1)[0].depth, depths[0])


def test_a_real_pair_agrees_with_structured_light(data):
    folder = data / "rgbd/middlebury_motorcycle"
    prior = estimate_priors(load_capture(folder, CaptureSettings(size=1024)))[0]
    truth = cv2.imread(str(folder / "depth/im0.png"), cv2.IMREAD_UNCHANGED) / 1000
    good, verified = np.abs(prior.depth - truth) < 0.03 * truth, prior.trust == VERIFIED
    assert good[truth > 0].mean() > 0.88
    assert good[verified & (truth > 0)].mean() > 0.93
    assert verified.mean() > 0.55
