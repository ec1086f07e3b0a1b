"""The peer on the CPU: an OpenSplat binary, given the same photos, cameras, size and cores."""

import time
from dataclasses import replace

import cv2
import numpy as np
from measure import measure
from sparse import sift_points, write_dataset

import fewsplat
from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.train.colour import PlainColour
from fewsplat.train.exposure import Exposure
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

DENSIFY = "--refine-every", "100", "--densify-from", "100", "--densify-until", "700"


def centred(photo):
    """Cropped about the principal point, which OpenSplat takes to be the middle."""
    c = photo.camera
    width, height = int(2 * min(c.cx, c.width - c.cx)), int(2 * min(c.cy, c.height - c.cy))
    shift = np.array([[1, 0, width / 2 - c.cx], [0, 1, height / 2 - c.cy]])
    pixels = cv2.warpAffine(
        photo.pixels, shift, (width, height), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REPLICATE
    )
    return replace(photo, pixels=pixels, camera=replace(c, width=width, height=height, cx=width / 2, cy=height / 2))


def _photos(source, views):
    return [centred(photo) for photo in load_capture(source, CaptureSettings(views)).photos]


def whole_fit(binary, source, split, folder, steps):
    """Its run, not counting SIFT, and the test scores of its PLY under our renderer."""
    write_dataset(folder, _photos(source, split.train), *sift_points(source, split.train))
    run = measure(binary, folder, "--cpu", "-n", str(steps), "-o", folder / "splat.ply", *DENSIFY)
    scene = fewsplat.Scene.load(folder / "splat.ply")
    return run, len(scene.gaussians), fewsplat.eval(scene, source, views=split.test)


def one_step(binary, source, split, folder, count, steps=24):
    """Median seconds of its step and of ours, on the same `count` Gaussians: its start from dense points."""
    photos, random = _photos(source, split.train), np.random.default_rng(0)
    maps = fewsplat.estimate_depth(source, views=split.train, mono="none").values()
    points = np.concatenate([m.camera.unproject(m.camera.pixel_centres(), m.depth)[m.depth > 0] for m in maps])
    colours = np.concatenate([m.pixels[m.depth > 0] for m in maps])
    chosen = random.choice(len(points), count, replace=count > len(points))
    write_dataset(folder, photos, points[chosen] + random.normal(0, 1e-4 * points.std(), (count, 3)), colours[chosen])
    run = measure(binary, folder, "--cpu", "-n", str(steps), "-o", folder / "splat.ply", "--densify-until", str(steps))
    theirs = np.median(np.diff([when for when, line in run.lines if line.startswith("Step")]))

    g, table = fewsplat.Scene.load(folder / "splat.ply").gaussians, Table()
    rows = {"means": g.means, "quats": g.quats, "scales": g.log_scales, "opacities": g.opacity_logits[:, None]}
    table.append(rows | {"base": g.harmonics[:, 0], "pace": 1e-3 * np.exp(g.log_scales[:, :1])})
    table.sort()
    views, cameras = [View.of(*pair) for pair in enumerate(photos)], [photo.camera for photo in photos]
    trainer = Trainer(table, PlainColour(0), Exposure(np.zeros((len(views), 3)), 1e-3), Poses(cameras), 0)
    rates, ours = {name: rate / 100 for name, rate in Schedule(1, 1, 0).rates(0).items()}, []
    for step in range(steps):
        start = time.perf_counter()
        trainer.step(views[step % len(views)], rates, 0.05)
        ours.append(time.perf_counter() - start)
    return float(theirs), float(np.median(ours))
