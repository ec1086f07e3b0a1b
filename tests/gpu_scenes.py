"""Scenes small enough for Triton's interpreter, and the comparison of a trainer's two back ends."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import raycast
from gpu_watch import recordable, watched

from fewsplat.capture.rig.recording import Frame
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.kernels.device import using
from fewsplat.train.motion.backing import Background, Backing
from fewsplat.train.motion.blocks import RATES
from fewsplat.train.motion.slicing import Moving
from fewsplat.train.poses import Poses
from fewsplat.train.seed import Seeder
from fewsplat.train.step import Trainer
from fewsplat.train.view import View


def small_capture(width=29, height=22):
    """Two ray-cast photos, the second partly masked, and their true depth."""
    views = [raycast.cast(raycast.arc_camera(angle, width, height)) for angle in (-4, 4)]
    capture, mask = raycast.capture(views), np.ones((height, width), bool)
    mask[3:8, 5:12] = False
    photos = capture.photos[0], replace(capture.photos[1], mask=mask)
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in views]
    return replace(capture, photos=photos), priors


def shaken(table):
    """Seeds lie in rows of one depth, whose order rounding would decide."""
    table["means"][:] += np.random.default_rng(0).normal(0, 0.02, table["means"].shape)
    return table


def moving_run():
    """What makes a trainer with motion's links, the views to step on, and rates. A wall hides the far Gaussians."""
    capture, priors = small_capture()
    photos, random = capture.photos, np.random.default_rng(0)
    table, gains = shaken(Seeder(photos, priors, np.zeros((2, 3))).seed()), np.float32([[1.1, 1, 0.9], [0.9, 1, 1.1]])
    for name, width, *span in ("velocities", 3, -1, 1), ("times", 1, -3, 4), ("durations", 1, 0, 1):
        table.column(name, width)[:] = random.uniform(*span, (width, table.capacity))
    stills = [photo.pixels.copy() for photo in photos]
    stills[0][8:16, 10:20] = 0
    cameras, walls = [photo.camera for photo in photos], [np.full_like(prior.depth, 5.5) for prior in priors]
    views = {Frame(i, i, photo): View.of(i, photo, priors[i], i) for i, photo in enumerate(photos)}
    backing = Backing(Background(None, cameras, gains, walls, stills), views)
    rates = {name: first for name, (first, _) in RATES.items()} | {"fade": 0.2, "poses": 0.0}
    return lambda: Trainer(deepcopy(table), Moving(walls), backing, Poses(cameras), 0), list(views.values()), rates


def stepped(device, trainer, views, rates):
    with using(device):
        for view in views:
            trainer.step(view, rates, 0.05)
        trainer.settle()
    return trainer


def assert_same_training(make_trainer, views, rates):
    """Steps on `views` give the same losses, and change every column and parameter alike, on both back ends."""
    start = make_trainer()
    with watched(), recordable():
        cpu, gpu = (stepped(device, make_trainer(), views, rates) for device in ("cpu", "cuda"))
    np.testing.assert_allclose(gpu.losses, cpu.losses, rtol=2e-3)
    assert gpu.table.columns.keys() == cpu.table.columns.keys()
    changes = {
        name: [t.table.rows(name) - (start.table.rows(name) if name in start.table.columns else 0) for t in (cpu, gpu)]
        for name in cpu.table.columns.keys() - {"adam.factors"}
    }
    for part in "poses", "composition":
        changes[part] = [
            getattr(t, part).parameters.values - getattr(start, part).parameters.values for t in (cpu, gpu)
        ]
    assert np.any(changes["means"][0])
    for name, (expected, found) in changes.items():
        # Adam gives a gradient that is all rounding error a full step, so a few values may part ways.
        assert np.abs(found - expected).sum() <= 0.02 * np.abs(expected).sum(), name
