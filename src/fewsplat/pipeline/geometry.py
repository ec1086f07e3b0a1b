"""The stages that `fit` and `depth` share: capture, cameras and depth."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Capture
from fewsplat.capture.rig.layouts import find_feeds
from fewsplat.capture.rig.recording import Recording
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.mono.sources import DEFAULT_MODEL, open_source
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.kernels import device
from fewsplat.pipeline.options import DepthOptions
from fewsplat.pipeline.recording import background, open_recording, settled
from fewsplat.pipeline.sensor import read_readings, sensor_geometry
from fewsplat.pipeline.stages import Result, Stages, contents, footage
from fewsplat.poses.check import check_cameras
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.memory import require_room
from fewsplat.viewer.pictures import depth_picture, normal_picture, trust_picture

_BYTES = 80
"""For each pixel that it matches, stereo holds a little more than this."""


@dataclass(frozen=True, eq=False)
class Geometry:
    capture: Capture
    priors: list[DepthPrior]
    solved: bool  # whether the cameras were solved rather than given
    mono: str  # the monocular prior that was loaded, or "none"
    recording: Recording | None = None  # if the input is one; the photos are then of its background
    source: MonoSource | None = None  # of that monocular prior

    def facts(self, journal: Journal) -> dict[str, Any]:
        """The part of report.json that both commands have."""
        verified = (round(float(np.mean(prior.trust == VERIFIED)), 4) for prior in self.priors)
        return {
            "device": device.current(),
            "size": max(max(photo.pixels.shape[:2]) for photo in self.capture.photos),
            "cameras": "solved" if self.solved else "given",
            "mono": self.mono,
            "photos": [{"name": p.name, "verified": v} for p, v in zip(self.capture.photos, verified, strict=True)],
            "seconds": journal.seconds,
            "warnings": journal.warnings,
        }

    @property
    def contents(self) -> list[object]:
        """All that later stages can read of it, for `digest`."""
        motion = footage(self.recording) if self.recording else []
        return [*motion, *contents(self.capture), *(part for each in self.priors for part in (each.depth, each.trust))]

    def pictures(self, index: int) -> dict[str, Array]:
        prior = self.priors[index]
        normals = normal_picture(prior.normal)
        return {"depth": depth_picture(prior.depth), "normals": normals, "trust": trust_picture(prior.trust)}


def find_geometry(
    source: Path,
    options: DepthOptions,
    journal: Journal,
    state: Path | None = None,
    coarse: Callable[[Sized], bool] = lambda _: False,
) -> Geometry:
    """Finished stages are kept in the folder `state`, and taken from there while their inputs stay the same.

    `coarse` says for which photos depth of half their size will do.
    """

    def cost(photos: Sized) -> float:
        return _BYTES / (4 if coarse(photos) else 1)

    with journal.stage("capture"):
        recording = open_recording(source, options) if find_feeds(source) else None
        decoding = Stages(state, (), journal, slow_only=True)
        capture = recording.first_frames if recording else load_capture(source, options, decoding.run, cost)
        readings = {} if recording else read_readings(source, capture, options)
    with journal.stage("depth"):
        mono = open_source(None if options.mono is None else str(options.mono), capture.photos)
    solved, model = not capture.posed, str(options.mono or DEFAULT_MODEL) if mono else "none"
    halved = coarse(capture.photos) and not (recording or mono or readings)
    if not halved:  # reading may have counted on it
        require_room([photo.pixels.shape for photo in capture.photos], len(capture.photos), _BYTES)
    settings = [getattr(options, field.name) for field in fields(DepthOptions) if field.repr]
    inputs = [*settings, halved, Path(model), Path(options.matcher), *readings, *readings.values()]
    stages = Stages(state, inputs, journal)

    def cameras() -> Result:
        from fewsplat.poses.solve import solve_cameras

        return solve_cameras(capture, options, mono, readings), []

    def depth() -> Result:
        if readings:
            return _known(*sensor_geometry(capture, readings, solved, options, mono))
        priors = estimate_priors(capture, options, halved)
        if mono:
            from fewsplat.depth.merge import merge_priors

            priors = merge_priors(capture, priors, mono, MergeSettings())
        return (capture, priors) if recording else _known(capture, priors)

    with journal.stage("cameras"):
        if recording:
            recording = stages.on_recording("cameras", recording, partial(settled, recording, options))
        elif not solved:
            check_cameras(capture)
        elif not (readings and len(capture.photos) == 1):
            capture = stages.on_capture("cameras", capture, cameras)[0]
    with journal.stage("depth"):
        if recording:
            capture = stages.pictures("background", recording, partial(background, recording, options))
        capture, priors = stages.on_capture("depth", capture, depth)
    return Geometry(capture, priors, solved, model, recording, mono)


def _known(capture: Capture, priors: list[DepthPrior]) -> Result:
    """Without the photos that got no depth at all. Stereo has named them; they would only grow floaters."""
    photos = tuple(photo for photo, prior in zip(capture.photos, priors, strict=True) if prior.trust.any())
    return replace(capture, photos=photos), [prior for prior in priors if prior.trust.any()]
