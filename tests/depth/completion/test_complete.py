import numpy as np
import pytest
import raycast
from scipy.interpolate import griddata

from fewsplat.depth.completion.complete import complete, open_method
from fewsplat.depth.completion.learn import sensors
from fewsplat.depth.completion.shape import aligned_prior
from fewsplat.depth.mono.maps import MonoMap


@pytest.fixture(params=[None, "none"], ids=["network", "no network"])
def method(request):
    return open_method(request.param)


@pytest.fixture
def view():
    return raycast.views()[0]


def drawn(depth, count):
    return sensors.points(np.random.default_rng(0), depth, count)


def rmse(depth, truth):
    return np.sqrt(np.mean((depth - truth)[truth > 0] ** 2))


def linear(sparse):
    given = np.argwhere(sparse), sparse[sparse > 0], tuple(np.indices(sparse.shape))
    depth = griddata(*given)
    return np.where(np.isnan(depth), griddata(*given, "nearest"), depth)


def test_a_depth_step_lands_on_the_photos_edge(method):
    y, x = np.indices((150, 200))
    inside = np.hypot(x - 90, y - 70) < 45
    pixels = np.where(inside[..., None], (200, 60, 40), (90, 120, 160)).astype(np.uint8)
    truth = np.where(inside, 2, 1 / (0.2 + y / 1500)).astype("f4")
    sparse = drawn(truth, 100)
    assert rmse(complete(pixels, sparse, method)[0], truth) < 0.7 * rmse(linear(sparse), truth)


def test_depth_scales_with_the_measurements(view, method):
    sparse = drawn(view.depth, 200)
    small, large = (complete(view.pixels, sparse * np.float32(k), method)[0] / k for k in (1 / 64, 1024))
    np.testing.assert_allclose(small, large, rtol=1e-4)


def test_gross_outliers_are_dropped_and_the_rest_kept_exactly(view, method):
    clean = drawn(view.depth, 500)
    spoilt = sensors.with_outliers(np.random.default_rng(1), clean, 0.05, 10, 30)
    depth, kept = complete(view.pixels, spoilt, method)
    assert kept[spoilt != clean].mean() < 0.2
    assert kept[(spoilt == clean) & (clean > 0)].mean() > 0.97
    np.testing.assert_array_equal(depth[kept], spoilt[kept])
    assert np.median(np.abs(depth / view.depth - 1)) < 0.01


def test_lone_points_at_the_end_of_a_street_are_believed(method):
    y, x = np.indices((120, 400))
    truth = 1 / np.maximum(np.maximum(np.abs(x - 200) / 800, (y - 40) / 400), 1 / 200).astype("f4")
    sparse = drawn(truth * (truth < 15), 100)
    sparse[(5, 30, 55), (165, 235, 200)] = 50, 90, 140
    assert complete(np.full((120, 400, 3), 128, np.uint8), sparse, method)[1][sparse >= 50].all()


def test_one_point_gives_its_depth_everywhere(view, method):
    sparse = drawn(view.depth, 1)
    np.testing.assert_allclose(complete(view.pixels, sparse, method)[0], sparse.max(), rtol=1e-3)


@pytest.mark.parametrize("count", [1, 2, 8, 9, 10**6])
@pytest.mark.parametrize("shape", [(150, 200), (17, 131), (150, 3)])
def test_any_number_of_points_gives_plausible_depth_everywhere(view, method, count, shape):
    pixels, truth = (np.ascontiguousarray(a[: shape[0], : shape[1]]) for a in (view.pixels, view.depth))
    depth = complete(pixels, drawn(truth, count), method)[0]
    assert depth.shape == shape and depth.dtype == np.float32
    assert truth.min() / 4 < depth.min() and depth.max() < 4 * truth.max()


def test_a_monocular_prior_helps_and_an_unrelated_one_is_left_out(view, method, caplog):
    photo, sparse = raycast.capture([view]).photos[0], drawn(view.depth, 60)
    bent = (7 / view.depth + 2) * np.linspace(0.97, 1.03, 200, dtype="f4")
    prior = aligned_prior(lambda _: MonoMap(bent, "unknown"), photo, sparse, method)
    alone, both = (rmse(complete(view.pixels, sparse, method, p)[0], view.depth) for p in (None, prior))
    assert both < 0.6 * alone and both < rmse(prior, view.depth)

    noise = np.random.default_rng(0).random(bent.shape, "f4")
    assert aligned_prior(lambda _: MonoMap(noise, "unknown"), photo, drawn(view.depth, 500), method) is None
    assert "contradicts" in caplog.text


def test_the_network_beats_interpolation_on_real_rooms(data):
    from PIL import Image

    shares = []
    for path in sorted((data / "rgbd/nyu/images").iterdir()):
        truth = np.asarray(Image.open(data / f"rgbd/nyu/depth/{path.stem}.png"), "f4") / 1000
        sparse = drawn(truth, 500)
        depth = complete(np.asarray(Image.open(path).convert("RGB")), sparse, open_method())[0]
        shares.append(rmse(depth, truth) / rmse(linear(sparse), truth))
    assert np.mean(shares) < 0.85
