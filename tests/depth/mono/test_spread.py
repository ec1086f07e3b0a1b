import numpy as np

from fewsplat.depth.mono.spread import changes, spread


def test_values_fill_their_own_region_and_stop_at_its_edge():
    guide = np.zeros((37, 50))
    guide[:, 23:] = 1
    values, weights = np.full(guide.shape, np.nan), np.zeros(guide.shape)
    values[3, 4], values[30, 44], weights[3, 4], weights[30, 44] = -2, 5, 1, 1
    result = spread(values, weights, 10, changes(guide, 0.01))
    np.testing.assert_allclose(result[:, :20], -2, atol=0.2)
    np.testing.assert_allclose(result[:, 26:], 5, atol=0.2)
