"""Scenes small enough for Triton's interpreter, and the comparison of a trainer's two back ends."""

from dataclasses import replace

import numpy as np
import raycast

from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.kernels.device import using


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


def stepped(device, trainer, views, rates):
    with using(device):
        for view in views:
            trainer.step(view, rates, 0.05)
        trainer.settle()
    return trainer


def assert_same_training(make_trainer, views, rates):
    """Steps on `views` give the same losses, and change every column and parameter alike, on both back ends."""
    start = make_trainer()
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
