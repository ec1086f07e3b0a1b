"""Skipping Gaussians that are far out of view changes no picture."""

import numpy as np
import pytest

from fewsplat.geometry.camera import Camera, look_at
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.threads import run
from fewsplat.raster.cpu.rasteriser import Rasteriser, chunks
from fewsplat.raster.cpu.shade import shade
from fewsplat.raster.inputs import Frustum, Splats, as_column

POSE = look_at(np.array([0.3, -0.2, 0.1]), np.array([1.0, 0.5, 2]), np.array([0.1, 1, 0]))


@pytest.mark.parametrize("lens", [(64, 48, 60, 60, 32, 24), (40, 90, 12, 20, 5, 70), (3, 2, 2, 2, 1, 1)])
def test_all_that_shows_is_drawn_and_coloured_and_most_of_the_rest_is_skipped(lens):
    random, kinds = np.random.default_rng(0), 4000
    count, frustum = LANES * kinds, Frustum(Camera(*lens, POSE))

    def alike(values):
        """Sixteen copies of each, so that no Gaussian is kept for its neighbour's sake."""
        return as_column(np.repeat(values, LANES, axis=0))

    means, quats = alike(random.normal(0, 2, (kinds, 3))), alike(random.normal(size=(kinds, 4)))
    log_scales = alike(random.uniform(-6, -1, (kinds, 1)) + random.uniform(-2, 0.5, (kinds, 3)))
    base, rest, colours = alike(np.ones((kinds, 3))), alike(np.zeros((kinds, 9))), alike(np.full((kinds, 3), -1))
    run(shade, chunks(count), means, log_scales, base, rest, 3, count, frustum.packed, colours)

    culling, plain, ones = Rasteriser(), Rasteriser(activated=True), alike(np.ones((kinds, 1)))
    culling.forward(Splats(means, quats, log_scales, 20 * ones, colours), count, frustum)
    plain.forward(Splats(means, quats, np.exp(log_scales), ones, colours), count, frustum)
    np.testing.assert_array_equal(culling.seen, plain.seen)
    seen, coloured = plain.seen != 0, colours[0, ::LANES] > 0
    assert seen.sum() > 100 and coloured[seen].all() and coloured[~seen].mean() < 0.15
