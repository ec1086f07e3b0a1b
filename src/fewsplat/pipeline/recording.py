"""The stages that a recording by several cameras adds to `fit`."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture
from fewsplat.capture.rig.recording import Recording, load_recording
from fewsplat.capture.rig.sync import synchronised
from fewsplat.depth.faults import fit_for_matching
from fewsplat.pipeline.options import DepthOptions
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal
from fewsplat.train.motion.plates import plates

log = logging.getLogger(__name__)


def open_recording(source: Path, options: DepthOptions, journal: Journal) -> tuple[Recording, bool, Capture]:
    """The recording, posed and on one clock; whether its cameras were solved; and its pictures of the background."""
    if options.sensor_depth:
        raise InputError(f"--sensor-depth is for photos, and {source} is a recording; leave it out")
    with journal.stage("capture"):
        recording = load_recording(source, options)
    if len(recording.tracks) < 2:
        raise InputError(f"--views names one camera of {source}, and depth needs two; name another")
    solved = not recording.posed
    with journal.stage("cameras"):
        if solved:
            from fewsplat.pipeline.rig import solve_rig

            recording = solve_rig(recording, options)
        usable = fit_for_matching([next(track.read([len(track.times) // 2])) for track in recording.tracks])
        names = {photo.name for photo in usable}
        recording = replace(recording, tracks=tuple(t for t in recording.tracks if t.first.name in names))
        recording = synchronised(recording)
    _describe(recording)
    with journal.stage("depth"):
        pictures = plates(recording, options.seed)
    sourced = (replace(p, source=t.first.source) for p, t in zip(pictures, recording.tracks, strict=True))
    return recording, solved, Capture(tuple(sourced), posed=True)


def _describe(recording: Recording) -> None:
    names, times, span = [track.first.name for track in recording.tracks], recording.times, recording.span
    if late := [f"{name} by {t[0]:.1f} frames" for name, t in zip(names, times, strict=True) if t[0] > 0.5]:
        log.warning("Started late, and paired by time: %s", listed(late))
    seen = recording.indices[:, span] >= 0
    if len(span) < recording.indices.shape[1] or not seen[:, np.argmax(seen.all(axis=0)) :].all():
        has = (f"{n} has {len(t)} from {t[0]:.0f} to {t[-1]:.0f}" for n, t in zip(names, times, strict=True))
        log.warning(
            "The clips are unequal, and paired by time. Using frames %d to %d (%.2f to %.2f s); %s",
            *(span[0], span[-1], span[0] * recording.period, span[-1] * recording.period, listed(has)),
        )
