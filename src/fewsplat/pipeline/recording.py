"""The stages that a recording by several cameras adds to `fit`."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture
from fewsplat.capture.rig.recording import Recording, load_recording
from fewsplat.capture.rig.sync import synchronised
from fewsplat.capture.rig.tripod import check_tripods
from fewsplat.depth.faults import fit_for_matching
from fewsplat.pipeline.options import DepthOptions
from fewsplat.poses.check import check_cameras
from fewsplat.runtime.errors import InputError
from fewsplat.train.motion.plates import plates

log = logging.getLogger(__name__)

_LEAST_STILL = 0.2  # of a camera's picture


def open_recording(source: Path, options: DepthOptions) -> Recording:
    if options.sensor_depth:
        raise InputError(f"--sensor-depth is for photos, and {source} is a recording; leave it out")
    if options.mono and Path(options.mono).is_dir() and not Path(options.mono, "config.json").is_file():
        raise InputError(f"--mono {options.mono} has a map per photo, and {source} is a recording; name a model")
    recording = load_recording(source, options)
    if len(recording.tracks) < 2:
        raise InputError(f"--views names one camera of {source}, and depth needs two; name another")
    return recording


def settled(recording: Recording, options: DepthOptions) -> Recording:
    """The cameras that can be used, posed and on one clock."""
    check_tripods(recording.tracks)
    if recording.posed:
        # The first pictures may be fading in.
        early = [t.sample([t.lead + min(10, (len(t.times) - t.lead) // 2)])[0] for t in recording.tracks]
        check_cameras(Capture(tuple(early), posed=True))
        usable = {photo.name for photo in fit_for_matching(early)}
        recording = synchronised(
            replace(recording, tracks=tuple(t for t in recording.tracks if t.first.name in usable))
        )
    else:
        from fewsplat.pipeline.rig import solve_rig

        recording = solve_rig(recording, options)
    _describe(recording)
    return recording


def background(recording: Recording, options: DepthOptions) -> Capture:
    """Each camera's picture of what never moves."""
    pictures = plates(recording, options.seed)
    for picture, track in zip(pictures, recording.tracks, strict=True):
        kept = picture.pixels[..., 0].size if track.first.mask is None else track.first.mask.sum()
        if picture.mask is not None and picture.mask.sum() < _LEAST_STILL * kept:
            raise InputError(
                f"Almost nothing stays still in {track.feed.path}; fix each camera on a tripod, or leave "
                "this one out with --views"
            )
    sourced = (replace(p, source=t.first.source) for p, t in zip(pictures, recording.tracks, strict=True))
    return Capture(tuple(sourced), posed=True)


def _describe(recording: Recording) -> None:
    names, times, span = [track.first.name for track in recording.tracks], recording.times, recording.span
    if not span:
        raise InputError(f"{listed(names)} share no moment; give clips that were recorded together")
    if late := [f"{name} by {t[0]:.1f} frames" for name, t in zip(names, times, strict=True) if t[0] > 0.5]:
        log.warning("Started late, and paired by time: %s", listed(late))
    seen = recording.indices[:, span] >= 0
    if len(span) < recording.indices.shape[1] or not seen[:, np.argmax(seen.all(axis=0)) :].all():
        has = (f"{n} has {len(t)} from {t[0]:.0f} to {t[-1]:.0f}" for n, t in zip(names, times, strict=True))
        log.warning(
            "The clips are unequal, and paired by time. Using frames %d to %d (%.2f to %.2f s); %s",
            *(span[0], span[-1], span[0] * recording.period, span[-1] * recording.period, listed(has)),
        )
