import numpy as np
from scipy.special import sph_harm_y

from fewsplat.raster.harmonics import harmonics


def test_harmonics_are_scipys_real_ones_with_the_condon_shortley_sign():
    directions = np.random.default_rng(0).normal(size=(3, 50))
    x, y, z = directions / np.linalg.norm(directions, axis=0)
    expected = []
    for degree in (1, 2, 3):
        for order in range(-degree, degree + 1):
            value = sph_harm_y(degree, abs(order), np.arccos(z), np.arctan2(y, x))
            expected.append((value.imag if order < 0 else value.real) * (np.sqrt(2) if order else 1))
    np.testing.assert_allclose(harmonics((x, y, z)), expected, atol=1e-12)
