"""Held-out PSNR with each part of the depth stage and of training switched off.

python benchmarks/ablation.py DATA [--tables training geometry priors seeding]
"""

import logging
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import tyro
from measure import heading, row
from scipy.spatial import KDTree
from sparse import sift_points
from splits import SIX, SPLITS, Split

from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.merge import merge_priors
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.mono.sources import open_source
from fewsplat.evaluate.metrics import psnr
from fewsplat.raster.harmonics import DC
from fewsplat.scene.scene import Scene
from fewsplat.train import structure
from fewsplat.train.colour import PlainColour, gaussians
from fewsplat.train.exposure import Exposure
from fewsplat.train.loop import train
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View
from fewsplat.train.workspace import Workspace

TRAINING = {
    "Default": {},
    "With densification": {"densify": True},
    "No pruning": {"prune": False},
    "No depth loss": {"depth_loss": False},
    "No exposure": {"exposure": False},
    "No pose refinement": {"refine_poses": False},
    "No backdrop": {"backdrop": False},
}
PRIORS = {
    "Default": {},
    "Monocular only": {"stereo": False},
    "No alignment": {"align": False},
    "No verification": {"verify": False},
    "No graph refinement": {"graph": False},
}
MIDDLEBURY = "adirondack", "jadeplant", "motorcycle", "piano", "playtable", "shelves", "vintage"


class Case:
    def __init__(self, data, split, maps=None):
        self.source, self.split = data / split.folder, split
        self.capture = load_capture(self.source, CaptureSettings(split.train))
        self.tests = load_capture(self.source, CaptureSettings(split.test)).photos
        self.stereo, self.mono = estimate_priors(self.capture), maps and open_source(str(self.source / maps))

    def score(self, scene):
        return float(np.mean([psnr(scene.render(p.camera).pixels, p.pixels, p.mask) for p in self.tests]))

    def fit(self, merge=None, **settings):
        priors = (
            self.stereo if merge is None else merge_priors(self.capture, self.stereo, self.mono, MergeSettings(**merge))
        )
        return self.score(train(self.capture, priors, TrainSettings(**settings))[0])

    def depth_accuracy(self, **settings):
        """The percentage of the first photo's known pixels at which the splat is within 3% of the true depth."""
        camera, scene = self.tests[0].camera, train(self.capture, self.stereo, TrainSettings(**settings))[0]
        true = cv2.imread(str(self.source / "depth/im0.png"), cv2.IMREAD_UNCHANGED) / 1000
        drawn = scene.render(camera.resized(*true.shape[::-1])).depth
        return float(100 * np.mean(np.abs(drawn[true > 0] / true[true > 0] - 1) < 0.03))

    def from_sift(self, steps=600):
        """The same step from SIFT points alone, growing by gradient to about a hundred times as many."""
        space, table = Workspace.around(self.capture.photos, self.stereo), Table()
        photos, (points, colours) = (
            list(map(space.photo, self.capture.photos)),
            sift_points(self.source, self.split.train),
        )
        means, ones = (points - space.centre) / space.unit, np.ones((len(points), 1))
        spacing = np.sqrt(np.mean(KDTree(means).query(means, 4)[0][:, 1:] ** 2, axis=1, keepdims=True)) + 1e-4
        pixel = ones / photos[0].camera.fx
        shape = {"quats": ones * [1, 0, 0, 0], "scales": np.log(spacing) * [1, 1, 1], "opacities": -2.2 * ones}
        table.append({"means": means, "base": (colours / 255 - 0.5) / DC, "pixel": pixel, "pace": 2 * pixel} | shape)
        exposure, views = (Exposure(np.zeros((len(photos), 3)), 0), [View.of(*pair) for pair in enumerate(photos)])
        trainer, schedule = (
            Trainer(table, PlainColour(0), exposure, Poses([p.camera for p in photos]), 0),
            Schedule(steps, len(views), 0),
        )
        for step in range(steps):
            if step % 30 == 29 and step < 0.7 * steps:
                structure.prune(table)
                structure.split(table, min(int(0.4 * table.count), max(0, 100_000 - table.count)))
            trainer.step(views[schedule.view(step)], schedule.rates(step) | {"poses": 0}, 0)
        return self.score(Scene(space.gaussians_in_world(gaussians(table)), origin=space.offset, unit=space.unit))


def line(label, cases, function):
    scores = [function(case) for case in cases]
    row(label, *scores, float(np.mean(scores)))


def monocular_cases(data):
    stems = sorted(path.stem for path in (data / "mono/lightfield/images").iterdir())
    field = Split("mono/lightfield", tuple(stems[::4]), tuple(stem for i, stem in enumerate(stems) if i % 4))
    return [
        Case(data, replace(SPLITS["dtu-3"], folder="mono/dtu_scan24"), "omnidata"),
        Case(data, field, "video_depth_anything"),
    ]


def main(
    data: tyro.conf.Positional[Path], tables: tuple[str, ...] = ("training", "geometry", "priors", "seeding")
) -> None:
    logging.getLogger("fewsplat").setLevel(logging.ERROR)
    if "training" in tables:
        cases = [Case(data, SPLITS[name]) for name in SIX]
        heading("Training", *SIX, "Mean")
        for label, settings in TRAINING.items():
            line(label, cases, lambda case, settings=settings: case.fit(**settings))
        line("SIFT points, gradient densification", cases, Case.from_sift)
    if "geometry" in tables:
        cases = [Case(data, Split(f"rgbd/middlebury_{name}", ("im0", "im1"), ("im0",))) for name in MIDDLEBURY]
        heading("Drawn depth within 3%", *MIDDLEBURY, "Mean")
        for label, settings in list(TRAINING.items())[:4]:
            line(label, cases, lambda case, settings=settings: case.depth_accuracy(**settings))
    if "priors" in tables:
        cases = monocular_cases(data)
        heading("Depth", "dtu_scan24", "lightfield", "Mean")
        line("Stereo only", cases, Case.fit)
        for label, merge in PRIORS.items():
            line(label, cases, lambda case, merge=merge: case.fit(merge))
    if "seeding" in tables:
        heading("dtu_scan24 views", "Aligned, 200 steps", "Refined, 200", "Aligned, 1000", "Refined, 1000")
        stems, test = (sorted(path.stem for path in (data / "mono/dtu_scan24/images").iterdir()), ("000023", "000027"))
        others = [stem for stem in stems if stem not in (*test, *SPLITS["dtu-3"].train)]
        for extra in (0, 3, len(others)):
            case = Case(
                data,
                Split("mono/dtu_scan24", (*SPLITS["dtu-3"].train, *others[len(others) - extra :]), test),
                "omnidata",
            )
            row(
                3 + extra,
                *(case.fit({"stereo": False, "graph": g}, steps=n) for n in (200, 1000) for g in (False, True)),
            )


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
