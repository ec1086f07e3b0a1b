"""Training on a recording: its background as a still scene, and then what moves."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from fewsplat.capture.rig.recording import Recording
from fewsplat.pipeline.geometry import Geometry
from fewsplat.pipeline.options import PRESETS, FitOptions
from fewsplat.runtime.journal import Journal
from fewsplat.scene.scene import Scene
from fewsplat.train.motion.blocks import PASSES, MotionFit, keyframe_gap, view_count
from fewsplat.train.motion.monocular import Monocular
from fewsplat.train.schedule import default_steps
from fewsplat.train.workspace import Workspace


def share_steps(recording: Recording, options: FitOptions) -> tuple[int, int]:
    """The steps for the background and for motion. Given steps are shared as the default ones are."""
    still, moving = default_steps(len(recording.tracks)), PASSES * view_count(recording)
    total = round((still + moving) * PRESETS[options.quality][1]) if options.steps is None else options.steps
    first = round(total * still / (still + moving))
    return first, total - first


def with_motion(
    background: Scene, geometry: Geometry, options: FitOptions, checkpoint: Path | None, journal: Journal
) -> tuple[Scene, list[float]]:
    """`options.steps` are motion's own, and `checkpoint` is the background's."""
    assert geometry.recording is not None
    recording, plates = geometry.recording, geometry.capture.photos
    space, gap = Workspace.around(plates, geometry.priors), keyframe_gap(recording, options.keyframe_gap)
    mono = Monocular(geometry.source, list(map(space.prior, geometry.priors))) if geometry.source else None
    fit = MotionFit(recording, plates, background, space, options, gap, journal.stage, mono)
    motion, losses = fit.run(checkpoint and checkpoint.with_stem(f"{checkpoint.stem}-motion"))
    return replace(background, motion=motion), losses


def fingerprint(recording: Recording) -> bytes:
    """Changes when a frame's file, or the clock, does."""
    paths = (path for track in recording.tracks for path in track.feed.pictures or [track.feed.path])
    stats = [(stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, paths)]
    return repr(stats).encode() + recording.indices.tobytes()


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
