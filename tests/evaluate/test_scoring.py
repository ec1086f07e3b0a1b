import numpy as np
import pytest
import raycast
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import fewsplat
from fewsplat.evaluate.cameras import camera_errors, carry
from fewsplat.evaluate.metrics import psnr, ssim
from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle

VIEWS = raycast.views(5, step=5.0)


def test_metrics_agree_with_scikit_image():
    a = VIEWS[0].pixels
    b = np.uint8(np.clip(a + np.random.default_rng(0).normal(0, 12, a.shape), 0, 255))
    expected = structural_similarity(a, b, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    assert (psnr(a, b), ssim(a, b)) == pytest.approx((peak_signal_noise_ratio(a, b), expected), rel=1e-4)


def test_masked_pixels_do_not_count():
    a, b, mask = VIEWS[0].pixels, VIEWS[0].pixels.copy(), np.ones((150, 200), bool)
    b[40:60], mask[40:60] = 0, False
    assert (psnr(a, b, mask), ssim(a, b, mask)) == pytest.approx((100, 1))


def test_a_camera_is_carried_into_a_similar_world():
    turn = rigid(from_axis_angle(np.array([0.3, -1, 2])), np.zeros(3))
    true = [view.camera for view in VIEWS]
    moved = [c.posed(c.cam_from_world @ turn).rebased(np.array([3.0, 1, -9]), 0.2) for c in true]
    np.testing.assert_allclose(carry(true[4], true[:2], moved[:2]).cam_from_world, moved[4].cam_from_world, atol=1e-9)
    assert list(camera_errors(true, moved).values()) == pytest.approx([0, 0, 0], abs=1e-6)
    moved[0] = moved[0].posed(rigid(from_axis_angle(np.radians([0, 0, 2])), np.zeros(3)) @ moved[0].cam_from_world)
    assert camera_errors(true[:2], moved[:2])["rotation_error_degrees"] == pytest.approx(2)


@pytest.mark.parametrize("true_cameras", [True, False])
def test_an_unposed_fit_is_scored_from_aligned_poses_and_says_so(tmp_path, true_cameras):
    folder = raycast.write(tmp_path, VIEWS, cameras=true_cameras)
    metrics = fewsplat.eval(fewsplat.fit(folder, views=["0", "2", "4"], unposed=True, mono="none"), folder)
    assert list(metrics["views"]) == ["1", "3"] and metrics["aligned_test_poses"] and metrics["psnr"] > 27
    assert metrics["rotation_error_degrees"] < 1 if true_cameras else "rotation_error_degrees" not in metrics
