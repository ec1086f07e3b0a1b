"""PatchMatch on each back end, against true depth and against each other. The scenes suit Triton's interpreter."""

from dataclasses import replace

import numpy as np
import pytest
import raycast
from gpu_watch import watched

from fewsplat.capture.photo import Photo
from fewsplat.depth.stereo import cpu
from fewsplat.depth.stereo.level import Level
from fewsplat.depth.stereo.patchmatch import Effort, match
from fewsplat.depth.stereo.plan import Plan
from fewsplat.depth.stereo.trials import BORROW, DRAW, NEIGHBOUR, NUDGE, Energy, Sweep


def blind(photos):
    """A level with no planes, and each view's search in all the others."""
    level, views = Level.of(photos, np.inf), range(len(photos))
    return level, [Plan.blind(level.cameras, i, [j for j in views if j != i]).at(level) for i in views]


def test_depth_is_found_from_nothing(back_end):
    views = raycast.views(2, 52, 39, step=14.0)
    level, searches = blind(raycast.capture(views).photos)
    match(level, searches, Effort(sweeps=4, draws=1), np.random.default_rng(0))
    for i, view in enumerate(views):
        right = np.abs(level.crop(level.planes[i, 0], i) * view.depth - 1) < 0.05
        assert right.mean() > 0.8


@pytest.fixture
def rough():
    """Three views of odd sizes, one masked, with planes near the truth; and a sweep of the masked one."""
    views = [raycast.cast(raycast.arc_camera(*size)) for size in ((-12, 47, 61), (0, 57, 43), (10, 64, 41))]
    photos, rng = [Photo(v.name, v.pixels, v.camera) for v in views], np.random.default_rng(0)
    mask = np.ones((43, 57), bool)
    mask[10:17, 20:33] = False
    photos[1] = replace(photos[1], mask=mask)
    level, searches = blind(photos)
    for i, view in enumerate(views):
        level.start_from(i, rng.normal(0, [[[0.01]], [[1e-3]], [[1e-3]]], (3, *view.depth.shape)))
        level.crop(level.planes[i, 0], i)[:] += level.crop(level.usable(i), i) / view.depth
    # The CPU has not yet visited these neighbours, so both devices find their old planes.
    trials = (NEIGHBOUR, 0, 0), (NEIGHBOUR, -2, 8), (DRAW, 0, 1.5), (BORROW, 1, 0), (BORROW, 0, 0), (NUDGE, 0.5, 0.1)
    return level, Sweep(searches[1], Energy(), np.float32(trials), turn=1, key=2**30 - 1)


@pytest.mark.parametrize(("roughness", "agreement"), [(0.0, 0.995), (0.2, 0.97)])
def test_a_gpu_sweep_picks_the_planes_that_the_cpu_picks(gpu, monkeypatch, rough, roughness, agreement):
    """Roughness lets them differ a little, as the CPU measures it against some new neighbours."""
    from fewsplat.depth.stereo.gpu import sweep_all

    monkeypatch.setattr("fewsplat.depth.stereo.gpu._SPREAD", [(0, 0)])  # changes nothing
    level, sweep = rough[0], rough[1]._replace(energy=Energy(roughness=roughness))
    given, twin = level.planes.copy(), replace(level, planes=level.planes.copy())
    cpu.sweep(twin, sweep)
    sweep_all(level, [sweep])
    usable = level.usable(1)
    assert (twin.planes != given)[1, 0, usable].mean() > 0.5
    assert np.isclose(level.planes, twin.planes, atol=1e-5)[1].all(0)[usable].mean() > agreement
    given[1, :3, usable] = level.planes[1, :3, usable]
    np.testing.assert_array_equal(level.planes, given)


def test_wild_planes_lead_to_no_stray_read_and_no_race(gpu, rough):
    from fewsplat.depth.stereo.gpu import sweep_all

    level, sweep = rough
    for i in range(3):
        planes = level.crop(level.planes[i, :3], i)[..., ::3]
        planes[:] = np.random.default_rng(i).choice([np.nan, np.inf, -np.inf, 1e30, -1.0, 5.0], planes.shape)
    with watched():
        sweep_all(level, [sweep])
    assert np.isfinite(level.planes[1, 0]).mean() > 0.99
