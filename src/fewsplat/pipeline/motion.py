"""Training on a recording: its background as a still scene, and then what moves."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fewsplat.capture.photo import Capture
from fewsplat.capture.rig.recording import Recording
from fewsplat.depth.prior import DepthPrior
from fewsplat.pipeline.geometry import Geometry
from fewsplat.pipeline.options import PRESETS, FitOptions
from fewsplat.runtime.journal import Journal
from fewsplat.scene.scene import Scene
from fewsplat.train.loop import Watch, train
from fewsplat.train.motion.backing import Background
from fewsplat.train.motion.clearing import cleared, facing
from fewsplat.train.motion.disputes import undisputed
from fewsplat.train.motion.monocular import Monocular
from fewsplat.train.motion.segments import Cuts, fit_motion
from fewsplat.train.schedule import default_steps
from fewsplat.train.workspace import Workspace

PASSES = 8  # steps for each frame of each camera


def share_steps(recording: Recording, options: FitOptions) -> tuple[int, int]:
    """The steps for the background and for motion. Given steps are shared as the default ones are."""
    still = default_steps(len(recording.tracks))
    moving = PASSES * int(Cuts(recording, options.keyframe_gap).views.sum())
    total = round((still + moving) * PRESETS[options.quality][1]) if options.steps is None else options.steps
    first = round(total * still / (still + moving))
    return first, total - first


def train_background(
    plates: Capture, priors: Sequence[DepthPrior], options: FitOptions, checkpoint: Path | None, watch: Watch | None
) -> tuple[Scene, list[float]]:
    """As `train`, with guessed depth moved out of the other cameras' way."""
    losses: list[float] = []

    def fit(priors: Sequence[DepthPrior]) -> Scene:
        scene, losses[:] = train(plates, undisputed(plates.photos, priors), options, checkpoint, watch)
        return scene

    return cleared(plates, priors, fit) if facing([plate.camera for plate in plates.photos]) else fit(priors), losses


def with_motion(
    still: Scene,
    geometry: Geometry,
    options: FitOptions,
    checkpoint: Path | None,
    journal: Journal,
    watch: Watch | None = None,
) -> tuple[Scene, list[float]]:
    """`options.steps` are motion's own, and `checkpoint` is the background's."""
    assert geometry.recording is not None
    plates, space = geometry.capture.photos, Workspace.around(geometry.capture.photos, geometry.priors)
    with journal.stage("train"):
        motion, losses = fit_motion(
            Cuts(geometry.recording, options.keyframe_gap),
            Background.of(still, plates, space),
            options,
            Monocular(geometry.mono, list(map(space.prior, geometry.priors))) if geometry.source else None,
            checkpoint,
            lambda so_far: watch and watch(lambda: replace(still, motion=so_far)),
        )
    return replace(still, motion=motion), losses


def motion_facts(scene: Scene, recording: Recording) -> dict[str, Any]:
    """For report.json."""
    assert scene.motion is not None
    starts = {
        t.feed.stem: round(float(times[0]), 2) for t, times in zip(recording.tracks, recording.times, strict=True)
    }
    return {
        "gaussians": len(scene.gaussians) + scene.motion.count,
        "moving_gaussians": scene.motion.count,
        "frames": scene.frames,
        "fps": round(scene.motion.fps, 3),
        "start_frames": starts,
    }
