"""The stages that `fit` and `depth` share: capture, cameras and depth."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Capture
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.options import DepthOptions
from fewsplat.pipeline.sensor import read_readings, sensor_geometry
from fewsplat.runtime.journal import Journal
from fewsplat.viewer.pictures import depth_picture, normal_picture, trust_picture


@dataclass(frozen=True, eq=False)
class Geometry:
    capture: Capture
    priors: list[DepthPrior]
    solved: bool  # whether the cameras were solved rather than given
    mono: str  # the monocular prior that was loaded, or "none"

    def facts(self, journal: Journal) -> dict[str, Any]:
        """The part of report.json that both commands have."""
        verified = (round(float(np.mean(prior.trust == VERIFIED)), 4) for prior in self.priors)
        return {
            "device": "cpu",
            "size": max(max(photo.pixels.shape[:2]) for photo in self.capture.photos),
            "cameras": "solved" if self.solved else "given",
            "mono": self.mono,
            "photos": [
                {"name": p.name, "verified": v} for p, v in zip(self.capture.photos, verified, strict=True)
            ],
            "seconds": journal.seconds,
            "warnings": journal.warnings,
        }

    def pictures(self, index: int) -> dict[str, Array]:
        prior = self.priors[index]
        normals = normal_picture(prior.normal)
        return {"depth": depth_picture(prior.depth), "normals": normals, "trust": trust_picture(prior.trust)}


def find_geometry(source: Path, options: DepthOptions, journal: Journal) -> Geometry:
    with journal.stage("capture"):
        capture = load_capture(source, options)
        readings = read_readings(source, capture, options)
    solved = not capture.posed
    with journal.stage("cameras"):
        if solved and not (readings and len(capture.photos) == 1):
            from fewsplat.poses.solve import solve_cameras

            capture = solve_cameras(capture, options)
    with journal.stage("depth"):
        if readings:
            capture, priors = sensor_geometry(capture, readings, solved, options)
        else:
            priors = estimate_priors(capture, options)
    return Geometry(capture, priors, solved, "none")
