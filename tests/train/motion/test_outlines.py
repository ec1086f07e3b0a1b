"""What outlines and free space say, without stereo."""

from dataclasses import replace

import numpy as np
import raycast
import raycast_motion as moving

from fewsplat.capture.photo import Capture, Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.camera import Camera, look_at
from fewsplat.scene.motion import Block
from fewsplat.scene.scene import Scene
from fewsplat.train.motion.change import matte
from fewsplat.train.motion.clearing import cleared, facing
from fewsplat.train.motion.disputes import undisputed
from fewsplat.train.motion.hull import Hull


def test_a_matte_is_solid_on_the_ball_empty_away_from_it_and_silent_on_a_shadow():
    still, frame = moving.still("cam0"), moving.frame("cam0", 0)
    ball, pixels = frame.depth != still.depth, frame.pixels.copy()
    pixels[100:, 120:] = np.maximum(pixels[100:, 120:], 20) - 20
    found = matte(Photo("a", pixels, frame.camera), still.pixels)
    assert (found[ball] == 1).mean() > 0.6 and (found[~ball] < 1).all() and (found[ball] >= 0).all()
    assert not found[104:, 124:].any() and (found[:, 120:][:90] == -1).all()


def test_a_ball_in_the_air_stands_where_two_outlines_cross_and_not_on_the_far_wall():
    views = [moving.frame(name, 0) for name in ("cam0", "cam3")]
    balls = [view.depth != moving.still(view.name).depth for view in views]
    hull = Hull([view.camera for view in views], balls, [np.full(ball.shape, 8.0) for ball in balls])
    pixels = views[0].camera.pixel_centres()[balls[0]]
    depths = hull.standing(0, pixels, np.full(len(pixels), 8.0))
    assert abs(np.median(depths / views[0].depth[balls[0]]) - 1) < 0.15


def test_a_guessed_wall_moves_out_from_between_the_opposite_camera_and_its_own_wall():
    lens = Camera(32, 24, 40, 40, 16, 12)
    cameras = [lens.posed(look_at(np.array([0, 0, z]), np.zeros(3), np.array([0, 1.0, 0]))) for z in (-3.0, 3.0)]
    plates = Capture(tuple(Photo("a", np.zeros((24, 32, 3), np.uint8), camera) for camera in cameras), True)
    near = DepthPrior(np.full((24, 32), 5, np.float32), np.full((24, 32), PROPOSED, np.uint8), np.zeros((24, 32, 3)))
    given = []
    cleared(
        plates,
        [near, replace(near, depth=near.depth + 4)],
        lambda priors: given.extend(priors) or Scene(Block.empty(range(1)).gaussians),
    )
    assert facing(cameras) and not facing([raycast.arc_camera(angle, 32, 24) for angle in (-30, 30)])
    assert given[0].depth[12, 16] > 6  # past the other camera


def test_a_guess_that_another_camera_sees_through_goes_back_and_right_ones_stay():
    views = [moving.still(name) for name in ("cam0", "cam3")]
    plates, (y, x) = [Photo(view.name, view.pixels, view.camera) for view in views], np.s_[20:50, 65:95]
    true = [DepthPrior(v.depth, np.full((120, 160), PROPOSED, np.uint8), np.zeros((120, 160, 3))) for v in views]
    assert all(np.mean(a.depth != b.depth) < 0.01 for a, b in zip(undisputed(plates, true), true, strict=True))
    near = replace(true[0], depth=true[0].depth.copy())
    near.depth[y, x] *= 0.5
    assert np.median(undisputed(plates, [near, true[1]])[0].depth[y, x] / true[0].depth[y, x]) > 0.8
    sure = replace(near, trust=near.trust * 0 + VERIFIED)
    assert np.array_equal(undisputed(plates, [sure, true[1]])[0].depth, near.depth)
