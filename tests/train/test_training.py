"""Training on a ray-cast scene, from its true depth."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import raycast

from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.evaluate.cameras import camera_errors
from fewsplat.evaluate.metrics import psnr
from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.train import loop, outline, structure
from fewsplat.train.colour import PlainColour
from fewsplat.train.exposure import Exposure, measure_gains
from fewsplat.train.poses import Poses
from fewsplat.train.seed import Seeder, drawn_depth
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

VIEWS = raycast.views(3)
CAPTURE = raycast.capture(VIEWS)
PRIORS = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in VIEWS]
BETWEEN = raycast.cast(raycast.arc_camera(4))


def fitted(photos=CAPTURE.photos, priors=PRIORS, **settings):
    return loop.train(replace(CAPTURE, photos=tuple(photos)), priors, TrainSettings(**settings))[0]


def score(scene, view=BETWEEN):
    return psnr(scene.render(view.camera).pixels, view.pixels)


def seeded(priors=PRIORS):
    gains, cameras = np.zeros((3, 3)), [view.camera for view in VIEWS]
    seeder = Seeder(CAPTURE.photos, priors, gains)
    return seeder, Trainer(seeder.seed(), PlainColour(0), Exposure(gains, 0), Poses(cameras), 0)


def test_training_improves_a_view_that_it_never_saw():
    scene = fitted()
    assert score(scene) > max(30, score(fitted(steps=0)) + 2)
    assert np.median(np.abs(scene.render(BETWEEN.camera).depth / BETWEEN.depth - 1)) < 0.005


def test_a_surface_that_three_photos_show_is_seeded_once():
    alone = Seeder(CAPTURE.photos[:1], PRIORS[:1], np.zeros((1, 3))).seed()
    assert alone.count < seeded()[1].table.count < 1.6 * alone.count


def test_proposed_depth_stays_out_of_space_that_another_photo_saw_through():
    depth, trust = PRIORS[1].depth.copy(), PRIORS[1].trust.copy()
    depth[20:40, 90:110], trust[20:40, 90:110] = 3.0, PROPOSED
    trainer = seeded([PRIORS[0], replace(PRIORS[1], depth=depth, trust=trust), PRIORS[2]])[1]
    assert drawn_depth(trainer.rasteriser, trainer.table, VIEWS[1].camera)[20:40, 90:110].min() > 5


def test_exposures_are_measured_where_a_sparse_sensor_verifies_almost_nothing():
    gains = np.array([[0.8, 0.7, 0.9], [1, 1, 1], [0.6, 0.8, 0.7]])
    photos = [replace(p, pixels=np.uint8(p.pixels * gain + 0.5)) for p, gain in zip(CAPTURE.photos, gains, strict=True)]
    trust = np.full(PRIORS[0].trust.shape, PROPOSED, np.uint8)
    trust[::30, ::30] = VERIFIED
    found = measure_gains(photos, [replace(prior, trust=trust) for prior in PRIORS])
    np.testing.assert_allclose(found, np.log(gains) - np.log(gains).mean(axis=0), atol=0.02)


def test_floaters_strike_out_and_surfaces_stay():
    trainer = seeded()[1]
    table, surface = trainer.table, trainer.table.count
    floaters = {name: table.rows(name)[:50].copy() for name in table.columns}
    floaters["means"] = np.random.default_rng(0).uniform([-0.4, -0.7, -1.2], [0.4, -0.2, -1], (50, 3))
    table.append(floaters | {"floater": np.ones((50, 1))})
    for index, pair in enumerate(zip(CAPTURE.photos, PRIORS, strict=True)):
        structure.judge(trainer, View.of(index, *pair))
    structure.prune(table)
    assert not table.rows("floater").any() and table.count > 0.99 * surface


def test_densifying_puts_back_a_lost_surface():
    seeder, trainer = seeded()
    table, camera = trainer.table, VIEWS[1].camera
    table.select(np.flatnonzero(np.linalg.norm(table.rows("means") - [0.65, 0.52, -0.3], axis=1) > 0.5))

    def wrong():
        return np.mean(np.abs(drawn_depth(trainer.rasteriser, table, camera) / VIEWS[1].depth - 1) > 0.1)

    before = wrong()
    seeder.densify(table, 1, camera)
    assert before > 0.05 and wrong() < before / 3


def test_the_backdrop_fills_a_view_past_the_photos_without_hiding_them():
    wide = raycast.arc_camera(22)
    bare, scene = fitted(steps=30, backdrop=False), fitted(steps=30)
    assert np.mean(bare.render(wide).alpha < 0.5) > 0.05 and scene.render(wide).alpha.min() > 0.9
    assert len(scene.gaussians) - scene.backdrop == len(bare.gaussians)
    assert score(scene, VIEWS[1]) > score(bare, VIEWS[1]) - 0.1


def test_an_object_stays_within_its_outlines(monkeypatch):
    places = [view.camera.unproject(view.camera.pixel_centres(), view.depth) for view in VIEWS]
    masks = [np.linalg.norm(place - [0.65, 0.52, -0.3], axis=2) < 0.485 for place in places]
    photos = [replace(photo, mask=mask) for photo, mask in zip(CAPTURE.photos, masks, strict=True)]
    priors = [replace(p, depth=p.depth * m, trust=p.trust * m) for p, m in zip(PRIORS, masks, strict=True)]
    outside = cv2.dilate(np.uint8(masks[1]), np.ones((5, 5))) == 0
    held = fitted(photos, priors).render(VIEWS[1].camera).alpha
    monkeypatch.setattr(outline, "STRAYS", 0)
    assert held[outside].sum() < 0.3 * fitted(photos, priors).render(VIEWS[1].camera).alpha[outside].sum()
    assert held[masks[1]].mean() > 0.97


def test_a_mask_that_hides_what_other_photos_show_is_no_outline():
    photos = [replace(CAPTURE.photos[0], mask=np.pad(np.ones((70, 120), bool), 40)), *CAPTURE.photos[1:]]
    views = [View.of(index, *pair) for index, pair in enumerate(zip(photos, PRIORS, strict=True))]
    outline.mark_outlines(views, photos)
    assert views[0].depth.min() == 0


def test_a_darker_photo_gets_its_own_gain():
    dark = replace(CAPTURE.photos[0], pixels=np.uint8(np.rint(0.6 * VIEWS[0].pixels)))
    shots = fitted([dark, *CAPTURE.photos[1:]], steps=30).shots
    np.testing.assert_allclose(np.divide(shots[0].gain, shots[1].gain), 0.6, atol=0.01)


def test_a_wrong_pose_is_corrected_and_the_world_stays_where_it_was():
    true = [view.camera for view in VIEWS]
    nudge = rigid(from_axis_angle(np.array([0.003, 0, 0.003])), np.zeros(3))
    given = [true[0], true[1].posed(nudge @ true[1].cam_from_world), true[2]]
    scene = fitted([replace(p, camera=c) for p, c in zip(CAPTURE.photos, given, strict=True)])
    found = [shot.camera for shot in scene.shots]
    errors = [camera_errors(true, cameras)["rotation_error_degrees"] for cameras in (given, found)]
    assert errors[1] < 0.7 * errors[0]
    here, there = (np.array([camera.centre for camera in cameras]) for cameras in (given, found))
    np.testing.assert_allclose(there.mean(axis=0), here.mean(axis=0), atol=2e-3)
    assert (there - there.mean(axis=0)).std() == pytest.approx((here - here.mean(axis=0)).std(), rel=1e-3)


def test_a_resumed_run_has_the_bits_of_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    settings, checkpoint, steps = (TrainSettings(steps=40, sh_degree=1), tmp_path / "checkpoint.safetensors", [])

    def interrupt(_):
        steps.append(None)
        if len(steps) == 15:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.train(CAPTURE, PRIORS, settings, checkpoint, interrupt)
    resumed, losses = loop.train(CAPTURE, PRIORS, settings, checkpoint, interrupt)
    unbroken, expected = loop.train(CAPTURE, PRIORS, settings)
    assert len(steps) == 41 and losses == expected  # only the interrupted step ran twice
    np.testing.assert_equal(vars(resumed.gaussians), vars(unbroken.gaussians))


def test_every_column_follows_its_gaussian():
    table = Table()
    table.append({"means": np.random.default_rng(0).normal(size=(40, 3))})
    table.column("copy", 3)[:] = table["means"]
    table.select(np.arange(0, 40, 2))
    table.append({"means": np.zeros((500, 3))})
    table.sort()
    assert table.count == 520 and np.count_nonzero(table.rows("copy")) == 60
    np.testing.assert_array_equal(table.rows("copy"), table.rows("means"))


def test_exposure_that_follows_the_viewpoint_reaches_new_views_and_an_odd_one_does_not():
    views = raycast.views(7, 100, 75, step=6.0)
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in views]
    new = raycast.cast(raycast.arc_camera(-15, 100, 75))

    def brightness(gains):
        photos = [
            replace(p, pixels=np.uint8(p.pixels * g)) for p, g in zip(raycast.capture(views).photos, gains, strict=True)
        ]
        return fitted(photos, priors).render(new.camera).pixels.mean() / new.pixels.mean()

    assert brightness(np.linspace(0.7, 1, 7)) == pytest.approx(0.725, abs=0.04)
    assert brightness([1, 0.6, 1, 1, 1, 1, 1]) == pytest.approx(0.6 ** (1 / 7), abs=0.02)


def test_one_photos_backdrop_does_not_hang_into_a_close_up():
    close = raycast.arc_camera(40).rebased(np.zeros(3), 2.0)
    views = [raycast.cast(camera) for camera in (raycast.arc_camera(-40), VIEWS[1].camera, close)]
    priors = [DepthPrior(v.depth, np.uint8(VERIFIED * (v.depth > 0)), v.normal) for v in views]
    scene = fitted(raycast.capture(views).photos, priors, steps=30)
    bare = replace(scene, gaussians=scene.foreground)
    assert all(score(scene, view) > score(bare, view) - 0.1 for view in views)


def test_a_dense_capture_grows_from_coarse_seeds_and_coarse_depth():
    views, new = raycast.views(12, 100, 75, step=3.0), raycast.cast(raycast.arc_camera(3, 100, 75))
    photos = raycast.capture(views).photos
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in views]
    small = [prior.like(photo.resized(50, 38)) for prior, photo in zip(priors, photos, strict=True)]
    seeds, grown = fitted(photos, small, steps=0), fitted(photos, small, steps=150)
    assert 2 * len(seeds.foreground) < len(fitted(photos, priors, steps=0, densify=False).foreground)
    assert len(grown.foreground) > 1.5 * len(seeds.foreground)
    assert score(grown, new) > max(30, score(seeds, new) + 4)
