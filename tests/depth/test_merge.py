"""Merging, on ray-cast depth: stereo is made patchy, and the prior biased or worse."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast

from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.merge import merge_priors
from fewsplat.depth.mono.maps import MonoMap
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.mono.sources import open_source
from fewsplat.depth.prior import PROPOSED, UNKNOWN, VERIFIED, DepthPrior
from fewsplat.depth.settings import DepthSettings

VIEWS = raycast.views(3)
CAPTURE = raycast.capture(VIEWS)
FLOOR = np.s_[120:]
NO_GRAPH = MergeSettings(graph=False)


def noise(cells, seed=0):
    values = np.random.default_rng(seed).standard_normal((cells, cells), np.float32)
    return cv2.resize(values, (200, 150), interpolation=cv2.INTER_CUBIC)


def patchy(view):
    """Exact but for small holes, which are unverified, and the near floor, which is also filled badly."""
    depth, trust = view.depth.copy(), np.where(noise(40) > 1, PROPOSED, VERIFIED).astype(np.uint8)
    depth[FLOOR], trust[FLOOR] = depth[119], PROPOSED
    return DepthPrior(depth, trust, view.normal)


STEREO = [patchy(view) for view in VIEWS]


def biased(i):
    return 40 / (VIEWS[i].depth * (1 + 0.02 * noise(3, i))) - 3


def merged(values, kind="disparity", stereo=STEREO, settings=NO_GRAPH, capture=CAPTURE):
    return merge_priors(capture, stereo, lambda p: MonoMap(np.float32(values(int(p.stem))), kind), settings)


def error(priors, part=np.s_[:]):
    return np.mean([np.abs(p.depth / v.depth - 1)[part] for p, v in zip(priors, VIEWS, strict=True)])


def test_without_a_prior_stereo_is_returned_as_it_is():
    assert merge_priors(CAPTURE, STEREO, None, MergeSettings()) == STEREO
    assert merge_priors(CAPTURE, STEREO, lambda _: None, MergeSettings()) == STEREO


def test_a_biased_prior_mends_the_fill_and_leaves_verified_stereo():
    result = merged(biased)
    assert error(result, FLOOR) < 0.2 * error(STEREO, FLOOR)
    for after, before, view in zip(result, STEREO, VIEWS, strict=True):
        np.testing.assert_array_equal(after.trust, before.trust)
        np.testing.assert_array_equal(*(p.depth[before.trust == VERIFIED] for p in (after, before)))
        assert np.median((after.normal * view.normal).sum(-1)[FLOOR]) > 0.99
        assert (after.depth.dtype, after.trust.dtype, after.normal.dtype) == ("f4", "u1", "f4")


def test_a_point_map_is_aligned_and_its_normals_are_used():
    def source(photo):
        view = VIEWS[int(photo.stem)]
        points = view.camera.posed(np.eye(4)).unproject(view.camera.pixel_centres(), view.depth)
        points = np.float32(0.4 * points + (0.1, 0, 0.5))
        return MonoMap(points[..., 2], "depth", view.normal, points)

    result = merge_priors(CAPTURE, STEREO, source, MergeSettings(stereo=False, graph=False))
    assert error(result) < 1e-4
    np.testing.assert_array_equal(result[0].normal, VIEWS[0].normal)


def where_verified(elsewhere):
    return lambda i: 1 / np.where(STEREO[i].trust == VERIFIED, VIEWS[i].depth, elsewhere)


BAD = {
    "of another scene": lambda i: np.exp(noise(5, i)),
    "upside down": lambda i: biased(i)[::-1],
    "inverted": lambda i: -biased(i),
    "constant": lambda i: np.ones((150, 200)),
    "unknown": lambda i: np.full((150, 200), np.nan),
    "near elsewhere": where_verified(1.5),
    "far elsewhere": where_verified(60),
    "wild elsewhere": where_verified(4 * np.exp(noise(8))),
}


@pytest.mark.parametrize("name", BAD)
def test_a_bad_prior_is_dropped_whole_with_a_warning(name, caplog):
    assert merged(BAD[name], settings=MergeSettings()) == STEREO
    assert "Left out the monocular depth of 0.png" in caplog.text


def test_one_bad_map_goes_alone_but_two_of_three_take_the_last_with_them():
    one = merged(lambda i: -biased(i) if i == 0 else biased(i))
    assert [a is b for a, b in zip(one, STEREO, strict=True)] == [True, False, False]
    assert merged(lambda i: -biased(i) if i < 2 else biased(i)) == STEREO


@pytest.mark.parametrize("slope", [0.3, -0.2])
def test_a_prior_that_drifts_off_loses_to_unverified_stereo_that_matches_the_photos(slope):
    stereo = [replace(prior, depth=view.depth) for prior, view in zip(STEREO, VIEWS, strict=True)]
    result = merged(lambda i: biased(i) + slope * np.maximum(np.arange(150) - 119, 0)[:, None], stereo=stereo)
    assert error(result, np.s_[120:135, 40:160]) < 0.005


def test_a_prior_that_misses_an_object_does_not_erase_it():
    def blind(i):
        values = biased(i)
        values[60:110, 110:160] = values[40, 110:160]
        return values

    box = np.s_[62:108, 112:158]
    result = merged(blind)
    assert error(result, box) < 0.003 and error(result, FLOOR) < 0.5 * error(STEREO, FLOOR)


def test_a_speck_of_stereo_that_the_prior_contradicts_is_filled_from_its_neighbours():
    stereo, speck = [patchy(view) for view in VIEWS], np.s_[20:25, 90:95]
    stereo[1].depth[speck] *= 0.6
    stereo[1].trust[speck] = VERIFIED
    result = merged(biased, stereo=stereo)[1]
    assert (result.trust[speck] == PROPOSED).all()
    np.testing.assert_allclose(result.depth[speck], VIEWS[1].depth[speck], rtol=0.01)


@pytest.mark.parametrize(("sky", "moves"), [("far", True), ("near", False), ("leaning in", False)])
def test_sky_may_be_pushed_away_and_never_pulled_in(sky, moves):
    capture, stereo = raycast.capture(VIEWS), [patchy(view) for view in VIEWS]
    for photo, prior in zip(capture.photos, stereo, strict=True):
        photo.pixels[:30], prior.trust[:30] = (150, 190, 250), PROPOSED

    def values(i):
        disparity = biased(i)
        lean = disparity[30] + np.linspace(2, 0, 30)[:, None]
        disparity[:30] = {"far": -3, "near": 20, "leaning in": lean}[sky]
        return disparity

    after = merged(values, stereo=stereo, capture=capture)[1]
    ratio = np.median(after.depth[:25] / stereo[1].depth[:25])
    assert ratio > 3 if moves else ratio == 1
    assert np.isfinite(after.depth).all()


def test_masked_pixels_stay_unknown_through_the_graph():
    mask = np.ones((150, 200), bool)
    mask[100:, :60] = False
    capture = replace(CAPTURE, photos=tuple(replace(photo, mask=mask) for photo in CAPTURE.photos))
    stereo = [replace(p, depth=p.depth * mask, trust=p.trust * mask) for p in STEREO]
    for prior in merged(biased, stereo=stereo, settings=MergeSettings(), capture=capture):
        np.testing.assert_array_equal(prior.depth > 0, mask)
        np.testing.assert_array_equal(prior.trust != UNKNOWN, mask)
        np.testing.assert_allclose(np.linalg.norm(prior.normal, axis=-1), 1, atol=1e-4)


def test_a_view_without_verified_stereo_keeps_its_own_depth(caplog):
    stereo = [*STEREO[:2], replace(STEREO[2], trust=np.minimum(STEREO[2].trust, PROPOSED))]
    assert merged(biased, stereo=stereo)[2] is stereo[2]
    assert "2.png: stereo verified too few pixels" in caplog.text


def test_each_ablation_takes_its_part_away():
    alone = merged(biased, settings=replace(NO_GRAPH, stereo=False))
    assert all((p.trust == PROPOSED).all() for p in alone) and error(alone) > 2 * error(merged(biased))
    unaligned = merged(biased, settings=replace(NO_GRAPH, stereo=False, align=False, verify=False))
    assert error(unaligned) > 2 * error(alone)
    unverified = merged(BAD["near elsewhere"], settings=replace(NO_GRAPH, verify=False))
    assert all((p.trust == VERIFIED).all() for p in unverified) and error(unverified) > error(STEREO)
    assert error(merged(biased, settings=MergeSettings(stereo=False))) < 0.95 * error(alone)


def test_many_views_are_refined_in_several_graphs():
    views = raycast.views(13, 48, 36, step=2.0)
    rough = [v.depth * np.float32(1 + 0.01 * (-1) ** i) for i, v in enumerate(views)]
    stereo = [DepthPrior(d, np.ones(d.shape, np.uint8), v.normal) for d, v in zip(rough, views, strict=True)]
    result = merge_priors(raycast.capture(views), stereo, None, MergeSettings(stereo_graph=True))
    assert all(np.median(np.abs(p.depth / v.depth - 1)) < 0.007 for p, v in zip(result, views, strict=True))


def test_real_disparity_maps_are_used_and_halve_their_own_error(data):
    folder = data / "mono/lightfield"
    stems = sorted(path.stem for path in (folder / "images").iterdir())
    capture = load_capture(folder, CaptureSettings(views=tuple(stems[::4])))
    stereo, source = (estimate_priors(capture, DepthSettings()), open_source(str(folder / "video_depth_anything")))
    points = load_capture(folder, CaptureSettings()).points
    pixels, depth = capture.photos[1].camera.project(points)
    seen = ((pixels > 0) & (pixels < capture.photos[1].pixels.shape[1::-1])).all(axis=1)
    at, errors = tuple(pixels[seen].astype(int).T[::-1]), []
    for settings in MergeSettings(stereo=False, graph=False), NO_GRAPH:
        result = merge_priors(capture, stereo, source, settings)
        assert all(after is not before for after, before in zip(result, stereo, strict=True))
        errors.append(np.median(np.abs(result[1].depth[at] / depth[seen] - 1)))
    assert errors[1] < 0.5 * errors[0]
