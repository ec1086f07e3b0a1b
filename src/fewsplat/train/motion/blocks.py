"""Fitting what moves, a block of frames at a time, so that training's memory does not grow with the clip."""

import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.capture.rig.recording import Frame, Recording
from fewsplat.runtime.progress import track
from fewsplat.runtime.tensors import read_tensors, write_tensors
from fewsplat.scene.motion import Block, Motion
from fewsplat.scene.scene import Scene
from fewsplat.train import structure
from fewsplat.train.checkpoint import FORMAT_VERSION
from fewsplat.train.colour import gaussians
from fewsplat.train.loop import CHECKPOINT_SECONDS, optimise
from fewsplat.train.motion.backing import Backing
from fewsplat.train.motion.change import steadied
from fewsplat.train.motion.keyframes import moving_depth
from fewsplat.train.motion.monocular import Monocular
from fewsplat.train.motion.seed import Keyframe
from fewsplat.train.motion.slicing import Moving
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule, decayed
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View
from fewsplat.train.workspace import Workspace

KEYFRAMES = 6  # in a block, at most
KEYFRAME_SECONDS = 0.13
PASSES = 8  # steps for each frame of each camera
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


def keyframe_gap(recording: Recording, asked: int | None) -> int:
    """Never so short that a keyframe would have the frame of only one camera."""
    second = sorted(np.median(np.diff(times)) for times in recording.times)[1]
    return max(asked or round(KEYFRAME_SECONDS / recording.period), round(second), 1)


def view_count(recording: Recording) -> int:
    return int((recording.indices[:, recording.span] >= 0).sum())


@dataclass(frozen=True, eq=False)
class MotionFit:
    recording: Recording
    plates: Sequence[Photo]
    background: Scene  # fitted to the plates; it stays as it is, so it cannot shimmer
    space: Workspace
    settings: TrainSettings  # its steps are shared out among the blocks
    gap: int
    stage: Callable[[str], AbstractContextManager[None]]  # times the stages
    mono: Monocular | None = None

    def run(self, checkpoint: Path | None = None) -> tuple[Motion, list[float]]:
        """The motion, and each step's loss. A `checkpoint` is resumed after its last whole block."""
        recording, fps = self.recording, 1 / self.recording.period
        blocks: list[Block] = []
        losses: list[float] = []
        if checkpoint and checkpoint.exists():
            arrays, losses = read_tensors(checkpoint, FORMAT_VERSION)
            blocks = list(done.blocks) if (done := Motion.of(arrays)) else []
            logging.getLogger(__name__).info("Resuming from frame %d", blocks[-1].frames.stop)
        slots = np.array_split(recording.span, -(-len(recording.span) // self.gap))
        groups = np.array_split(np.arange(len(slots)), -(-len(slots) // KEYFRAMES))[len(blocks) :]
        instants = recording.instants(range(slots[groups[0][0]][0] if groups else 0, recording.span.stop))
        backing, saved, viewed = (Backing(self.background, self.plates), time.monotonic(), recording.indices >= 0)
        for group in track(groups, "Fitting motion", len(groups)):
            frames = range(slots[group[0]][0], slots[group[-1]][-1] + 1)
            with self.stage("capture"):
                held = [list(islice(instants, len(slots[i]))) for i in group]
                held = [[list(map(self._prepared, instant)) for instant in slot] for slot in held]
            share = viewed[:, recording.span.start : frames.stop].sum() / view_count(recording)
            steps = round((self.settings.steps or 0) * share) - len(losses)
            table, own_losses = self._fit(held, backing, steps)
            blocks.append(self._block(frames, table))
            losses += own_losses
            if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
                write_tensors(checkpoint, FORMAT_VERSION, Motion(blocks, fps).arrays(), losses)
                saved = time.monotonic()
        if self.mono:
            self.mono.warn()
        return Motion(blocks, fps), losses

    def _prepared(self, frame: Frame) -> Frame:
        photo = replace(frame.photo, camera=self.background.shots[frame.camera].camera)
        return replace(frame, photo=self.space.photo(steadied(photo, self.plates[frame.camera].pixels)))

    def _fit(self, slots: list[list[list[Frame]]], backing: Backing, steps: int) -> tuple[Table, list[float]]:
        """`slots` has, for each keyframe, the instants that it stands for."""
        frames = [frame for slot in slots for instant in slot for frame in instant]
        with self.stage("depth"):
            keys = [key for slot in slots if (key := self._keyframe(slot, frames, backing))]
        with self.stage("train"):
            priors = {f: prior for key in keys for f, prior in zip(key.frames, key.priors, strict=True)}
            views = {f: View.of(f.camera, f.photo, priors.get(f), f.time) for f in frames}
            cameras = [shot.camera.rebased(self.space.centre, self.space.unit) for shot in self.background.shots]
            trainer = Trainer(Table(), Moving(backing.walls), backing, Poses(cameras), self.settings.seed)
            for key in keys:
                trainer.table.append(key.seed())
            if not trainer.table.count:
                return trainer.table, [0.0] * steps
            restructure = partial(self._restructure, trainer, backing, keys, views)
            schedule = _Schedule(steps, len(views), self.settings.seed, len(keys))
            optimise(trainer, list(views.values()), restructure, schedule, replace(self.settings, refine_poses=False))
            if self.settings.prune:
                structure.prune(trainer.table)
            return trainer.table, trainer.losses

    def _keyframe(self, slot: list[list[Frame]], around: list[Frame], backing: Backing) -> Keyframe | None:
        """At the instant nearest the middle, of those that the most cameras saw; none if no two did."""
        frames = slot[max(range(len(slot)), key=lambda i: (len(slot[i]), -abs(2 * i + 1 - len(slot))))]
        if len(frames) < 2:
            return None
        cameras, seed = [frame.camera for frame in frames], self.settings.seed + round(frames[0].time)
        stills, depths = ([maps[camera] for camera in cameras] for maps in (backing.stills, backing.depths))
        merge = partial(self.mono.merged, cameras) if self.mono else None
        priors = moving_depth([frame.photo for frame in frames], stills, depths, seed, merge)
        return Keyframe(frames, priors, around, backing.gains, len(slot))

    def _restructure(
        self, trainer: Trainer, backing: Backing, keys: Sequence[Keyframe], views: dict[Frame, View]
    ) -> None:
        table = trainer.table
        if self.settings.prune:
            for view in (view for view in views.values() if view.verified):
                structure.judge(trainer, view)
            structure.prune(table)
        if self.settings.densify is not False and table.count:
            structure.split(table, int(GROWTH * table.count))
        for key in keys if self.settings.densify is not False else ():
            errors = [backing.error(trainer.draw(views[f])[1], views[f], f.photo.pixels) for f in key.frames]
            table.append(key.missing(table, errors))

    def _block(self, frames: range, table: Table) -> Block:
        if not table.count:
            nothing = np.zeros((0, 3), np.float32)
            return Block(frames, self.background.gaussians[:0], nothing, nothing[:, 0], nothing[:, 0])
        velocities = table.rows("velocities") * table.rows("pixel") * np.float32(self.space.unit)
        when = (table.rows(name)[:, 0].copy() for name in ("times", "durations"))
        return Block(frames, self.space.gaussians_in_world(gaussians(table)), velocities, *when)
