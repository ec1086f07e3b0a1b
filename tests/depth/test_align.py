import cv2
import numpy as np
import pytest

from fewsplat.depth.align import Form, align, align_points

DEPTH = np.random.default_rng(0).uniform(2, 12, 3000)
VALUES = {
    Form(False): 0.3 * DEPTH + 2,
    Form(True): 900 / DEPTH - 60,
    Form(False, True): 1 / (0.3 * DEPTH - 0.4),
    Form(True, True): 1 / (900 / DEPTH - 60),
}


@pytest.mark.parametrize("form", VALUES)
def test_the_form_scale_and_shift_are_found_though_a_third_of_stereo_is_wrong(form):
    measured = DEPTH.copy()
    measured[:1000] = np.random.default_rng(1).uniform(0.5, 200, 1000)
    (fit,) = align([(VALUES[form], measured)], "unknown")
    assert fit.form == form
    np.testing.assert_allclose(fit.depth(VALUES[form]), DEPTH, rtol=2e-3)


@pytest.mark.parametrize("values", [np.ones(3000), np.full(3000, np.nan), -DEPTH])
def test_constant_unknown_and_inverted_maps_have_no_fit(values):
    assert align([(values, DEPTH)], "depth") == [None]


def test_disparity_beyond_the_horizon_is_infinitely_far():
    (fit,) = align([(1 / DEPTH + 1, DEPTH)], "disparity")
    assert fit.depth(np.zeros(1))[0] == np.inf


def test_point_maps_get_their_scale_and_3d_shift_despite_bad_matches():
    rng = np.random.default_rng(2)
    reference = np.column_stack([rng.normal(size=(3000, 2)), DEPTH])
    source = (reference - (0.2, -0.1, 0.7)) / 1.6
    reference[:600] = rng.permutation(reference[:600])
    scale, shift = align_points(source, reference, reference[:, 2])
    np.testing.assert_allclose([scale, *shift], [1.6, 0.2, -0.1, 0.7], atol=2e-3)


def test_a_real_reciprocal_of_a_disparity_is_recognised(data):
    values = np.load(next((data / "mono/hallway/unnamed_network").iterdir())).astype(np.float32)
    truth = cv2.imread(str(next((data / "mono/hallway/depth").iterdir())), cv2.IMREAD_UNCHANGED)
    values, truth = values[truth > 0], truth[truth > 0]
    (fit,) = align([(values, truth)], "unknown")
    assert fit.form == Form(disparity=True, reciprocal=True)
    assert np.abs(fit.depth(values) / truth - 1).mean() < 0.025
