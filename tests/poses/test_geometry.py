"""The solvers on exact points, against known cameras."""

from dataclasses import replace

import numpy as np
import pytest
from poses import scenes

from fewsplat.depth.mono.maps import MonoMap
from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.poses.madpose import from_depths, madpose, observed
from fewsplat.poses.model import unplaced
from fewsplat.poses.pointmaps import PairMap, cameras_from_maps, weiszfeld_focal
from fewsplat.poses.relative import five_point
from fewsplat.poses.resect import ZOOMS, resect
from fewsplat.poses.rigid import degrees_between
from fewsplat.poses.slopes import slopes
from fewsplat.poses.tracks import Sight, Tracks
from fewsplat.poses.with_depth import with_monocular_focals


def surface(view, count, seed=0):
    """Pixel centres, and the world points that they show."""
    x, y = np.random.default_rng(seed).integers((0, 0), (256, 192), (count, 2)).T
    pixels = np.stack([x, y], axis=1) + 0.5
    return pixels, view.camera.unproject(pixels, view.depth[y, x].astype(float))


def matches(first, second, count, seed=0):
    pixels, points = surface(first, 5 * count, seed)
    there, depth = second.camera.project(points)
    x, y = np.clip(there, 0, (255, 191)).astype(int).T
    seen = (np.abs(second.depth[y, x] / depth - 1) < 0.005) & (np.abs(there - (128, 96)) < (128, 96)).all(axis=1)
    return pixels[seen][:count], there[seen][:count]


def local(view, points):
    return points @ view.camera.rotation.T + view.camera.translation


def blank(count):
    return unplaced([view.camera for view in scenes.views(count)], [False] * count, [0] * count)


def test_the_weiszfeld_focal_ignores_a_third_of_bad_points():
    view = scenes.view(0)
    pixels, points = surface(view, 300)
    points = local(view, points)
    points[:100, :2] *= 1.6
    assert weiszfeld_focal(pixels - (128, 96), points, np.ones(300)) == pytest.approx(260, rel=0.02)


def test_monocular_point_maps_give_one_focal_length_for_a_camera():
    view = scenes.view(0)
    points = np.float32(0.3 * local(view, view.camera.unproject(view.camera.pixel_centres(), view.depth)))
    model = with_monocular_focals(blank(2), {0: MonoMap(points[..., 2], "depth", points=points)})
    assert model.focals == pytest.approx(260, rel=1e-3)


def test_pnp_finds_pose_and_focal_length_among_outliers():
    view = scenes.view(1)
    pixels, points = surface(view, 200)
    pixels[:80] = pixels[:80][::-1].copy()
    found, share = resect(replace(view.camera, fx=162.5, fy=162.5), pixels, points, 0, 2.0, ZOOMS)
    assert (found.fx, share) == (pytest.approx(260), pytest.approx(0.6, abs=0.02))
    assert np.allclose(found.cam_from_world, view.camera.cam_from_world, atol=1e-3)


def test_pair_maps_of_any_scale_align_into_the_true_cameras():
    views, rng = scenes.views(4), np.random.default_rng(0)
    anchors, worlds = zip(*(surface(view, 300, seed) for seed, view in enumerate(views)), strict=True)
    maps = {}
    for i, j in (0, 1), (1, 2), (2, 3), (0, 2), (0, 3):
        points = local(views[i], np.concatenate([worlds[i], worlds[j]])) * rng.normal(1, 0.004, (600, 1))
        wild = rng.random(600) < 0.1
        points[wild] *= rng.uniform(0.5, 2, (wild.sum(), 1))
        maps[i, j] = PairMap(points * rng.uniform(0.01, 100), np.where(wild, 0.5, 1))
    maps[1, 3] = PairMap(rng.uniform(1, 3, (600, 3)), np.full(600, 1e-4))
    model = cameras_from_maps(blank(4), maps, anchors, seed=0)
    found = [replace(view, camera=model.camera(i)) for i, view in enumerate(views)]
    assert scenes.focal_error(found, views) < 0.001
    assert scenes.rotation_error(found, views) < 0.2
    assert scenes.shape_error(found, views) < 0.02


def test_the_slopes_of_bundle_adjustment_match_finite_differences():
    views, rng = scenes.views(2), np.random.default_rng(0)
    here, there = matches(*views, 20)
    tracks = Tracks(np.zeros(20, int), np.arange(20), np.ones(20, int), here.T, there.T, rng.normal(size=(2, 2, 20)))
    model = blank(2)

    def errors(step):
        poses, moves = {}, step[:20].reshape(2, 10)
        for i, (view, move) in enumerate(zip(views, moves, strict=True)):
            rotation = view.camera.rotation @ from_axis_angle(-move[:3])
            poses[i] = rigid(rotation, -rotation @ (view.camera.centre + move[3:6]))
        lenses = model.lenses + (0, -0.08, 3, -2) + moves[:, 6:]
        return slopes(Sight(replace(model, poses=poses, lenses=lenses), tracks), np.full(20, 0.25 + step[20]))

    numeric = [(errors(1e-6 * axis)[-1] - errors(-1e-6 * axis)[-1]) / 2e-6 for axis in np.eye(21)]
    assert np.allclose(errors(np.zeros(21))[:-1], numeric, rtol=1e-4, atol=1e-4)


def sides(views, positions, guess=None, disparity=False):
    maps = [
        2 / view.depth - 0.2 if disparity else s * (view.depth + b)
        for view, s, b in zip(views, (3, 0.2), (0.3, -0.4), strict=True)
    ]
    cameras = [replace(view.camera, fx=guess or view.camera.fx, fy=guess or view.camera.fx) for view in views]
    return [observed(*each, disparity) for each in zip(cameras, positions, maps, strict=True)]


def turn_error(rotation, views):
    return degrees_between(rotation, views[1].camera.rotation @ views[0].camera.rotation.T)


def test_three_matches_with_shifted_depth_give_the_pose():
    views = scenes.views(2)
    first, second = sides(views, matches(*views, 300))
    samples = np.arange(300).reshape(100, 3)
    assert np.median(turn_error(from_depths(first[samples], second[samples], "known").rotation, views)) < 1


@pytest.mark.parametrize(
    ("focals", "second_focal", "disparity"),
    [("known", 260.0, False), ("known", 260.0, True), ("shared", 260.0, False), ("separate", 380.0, False)],
)
def test_madpose_finds_pose_and_focal_lengths_among_outliers(focals, second_focal, disparity):
    views = scenes.view(0), scenes.view(1, second_focal)
    here, there = matches(*views, 100)
    there[:40] = there[:40][::-1].copy()
    first, second = sides(views, (here, there), None if focals == "known" else 200.0, disparity)
    pose, _ = madpose(first, second, focals)
    assert turn_error(pose.rotation, views) < 0.2
    assert 200.0 * np.exp(pose.corrections[3:]) == pytest.approx(
        (200, 200) if focals == "known" else (260, second_focal), rel=0.02
    )


def test_depth_makes_a_few_noisy_matches_worth_more():
    views, rng, errors = scenes.views(2), np.random.default_rng(0), []
    for seed in range(8):
        here, there = matches(*views, 12, seed)
        there += rng.normal(0, 0.7, there.shape)
        plain = five_point(here, there, tuple(view.camera for view in views), seed)[:3, :3]
        errors.append([turn_error(each, views) for each in (madpose(*sides(views, (here, there)))[0].rotation, plain)])
    ours, plain = np.mean(errors, axis=0)
    assert ours < 0.7 * plain


def test_the_shift_stays_within_half_the_interquartile_range():
    views = scenes.views(2)
    positions = matches(*views, 60)
    first, second = (observed(v.camera, xy, v.depth - 2.0) for v, xy in zip(views, positions, strict=True))
    low, middle, high = np.quantile(views[0].depth - 2.0, (0.25, 0.5, 0.75))
    assert madpose(first, second)[0].corrections[1] * middle == pytest.approx((high - low) / 2, rel=0.1)
