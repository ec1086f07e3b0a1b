"""Fitting what moves during one segment of a recording. It needs nothing of any other segment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from fewsplat.capture.rig.recording import Frame
from fewsplat.depth.prior import DepthPrior
from fewsplat.runtime.records import read_record, write_record
from fewsplat.scene.motion import Block
from fewsplat.train import structure
from fewsplat.train.checkpoint import resume
from fewsplat.train.colour import gaussians
from fewsplat.train.loop import optimise
from fewsplat.train.motion.backing import Background, Backing
from fewsplat.train.motion.keyframes import moving_depth
from fewsplat.train.motion.monocular import Merger, Monocular
from fewsplat.train.motion.seed import Keyframe
from fewsplat.train.motion.slicing import Moving
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule, decayed
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

ROUNDS = (0.3, 0.6)
GROWTH = 0.1  # the share of the Gaussians that a round splits
FADE, SHORT = 0.25, 128  # as for a still scene, but counting the steps for each keyframe
RATES = {
    # (at the first step, at the last). Velocities are in pixels a frame, and times in frames.
    "means": (0.35, 0.04),
    "quats": (0.03, 0.01),
    "scales": (0.06, 0.02),
    "opacities": (0.1, 0.03),
    "base": (0.007, 0.002),
    "velocities": (0.2, 0.03),
    "times": (0.02, 0.005),
    "durations": (0.03, 0.01),
}


@dataclass(frozen=True)
class _Schedule(Schedule):
    keyframes: int

    def rates(self, step: int) -> dict[str, float]:
        rates = decayed(RATES, step / self.steps)
        return rates | {"fade": FADE * min(1, SHORT * self.keyframes / self.steps)}

    def restructures(self, step: int) -> bool:
        return self.steps >= 3 * self.views and step in [round(self.steps * share) for share in ROUNDS]


@dataclass(frozen=True, eq=False)
class Segment:
    frames: range  # those that its block will show
    keyframes: list[list[Frame]]  # each one's frames, of one instant
    spans: list[int]  # how many instants each stands for
    footage: list[Frame]  # every frame to train on, in order of time
    steps: int
    checkpoint: Path | None = None  # its work so far is kept in files whose names begin as this one's

    def file(self, part: str) -> Path | None:
        """None on a machine that does not have the checkpoint's folder."""
        path = self.checkpoint
        return path.with_stem(f"{path.stem}-{part}") if path and path.parent.is_dir() else None


@dataclass(frozen=True, eq=False)
class Fitted:
    block: Block
    losses: list[float]
    refusals: list[str]  # of the monocular prior


def fit_segment(background: Background, settings: TrainSettings, mono: Monocular | None, segment: Segment) -> Fitted:
    frames = {frame: background.prepared(frame) for frame in segment.footage}
    merger, footage, keys = Merger(mono) if mono else None, list(frames.values()), []
    for number, (instant, span) in enumerate(zip(segment.keyframes, segment.spans, strict=True)):
        if len(instant := [frames[f] for f in instant]) > 1:
            priors = _depth(instant, background, settings.seed, merger, segment.file(str(number)))
            keys.append(Keyframe(instant, priors, footage, background.gains, span))
    table, losses = _train(keys, footage, background, replace(settings, refine_poses=False), segment)
    return Fitted(_block(segment.frames, table, background), losses, merger.refusals if merger else [])


def _depth(
    frames: Sequence[Frame], background: Background, seed: int, merger: Merger | None, file: Path | None
) -> list[DepthPrior]:
    if file and file.exists():
        return list(read_record(file, [DepthPrior]))
    cameras = [frame.camera for frame in frames]
    stills, depths = ([maps[camera] for camera in cameras] for maps in (background.stills, background.depths))
    merge = partial(merger, cameras) if merger else None
    priors = moving_depth([frame.photo for frame in frames], stills, depths, seed + round(frames[0].time), merge)
    if file:
        write_record(file, priors)
    return priors


def _train(
    keys: list[Keyframe], footage: list[Frame], background: Background, settings: TrainSettings, segment: Segment
) -> tuple[Table, list[float]]:
    priors = {f: prior for key in keys for f, prior in zip(key.frames, key.priors, strict=True)}
    views = {f: View.of(f.camera, f.photo, priors.get(f), f.time) for f in footage}
    links = Moving(background.walls), Backing(background, views)
    trainer = Trainer(Table(), *links, Poses(background.cameras), settings.seed)
    if not resume(segment.file("training"), trainer):
        for key in keys:
            trainer.table.append(key.seed())
    if not trainer.table.count:
        return trainer.table, [0.0] * segment.steps
    restructure = partial(_restructure, trainer, background, settings, keys, views)
    schedule = _Schedule(segment.steps, len(views), settings.seed, len(keys))
    optimise(trainer, list(views.values()), restructure, schedule, settings, segment.file("training"))
    if settings.prune:
        structure.prune(trainer.table)
    return trainer.table, trainer.losses


def _restructure(
    trainer: Trainer, background: Background, settings: TrainSettings, keys: list[Keyframe], views: dict[Frame, View]
) -> None:
    table = trainer.table
    if settings.prune:
        for view in (view for view in views.values() if view.verified):
            structure.judge(trainer, view)
        structure.prune(table)
    if settings.densify is not False and table.count:
        structure.split(table, int(GROWTH * table.count))
    for key in keys if settings.densify is not False else ():
        errors = [background.error(trainer.draw(views[f])[1], f) for f in key.frames]
        table.append(key.missing(table, errors))


def _block(frames: range, table: Table, background: Background) -> Block:
    if not table.count:
        return Block.empty(frames)
    velocities = table.rows("velocities") * table.rows("pixel") * np.float32(background.space.unit)
    when = (table.rows(name)[:, 0].copy() for name in ("times", "durations"))
    return Block(frames, background.space.gaussians_in_world(gaussians(table)), velocities, *when)
