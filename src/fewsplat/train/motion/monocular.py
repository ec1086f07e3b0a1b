"""The second source of a keyframe's depth: a monocular prior, aligned to stereo and verified against it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewsplat.capture.photo import Capture, Photo
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.mono.sources import open_source
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array

MERGE = MergeSettings(graph=False)


@dataclass(frozen=True, eq=False)
class Monocular:
    model: str  # by name, so that each machine loads its own
    backgrounds: Sequence[DepthPrior]  # each camera's, which anchors the alignment


class Merger:
    def __init__(self, mono: Monocular) -> None:
        self._source, self._backgrounds = open_source(mono.model), mono.backgrounds
        self.refusals: list[str] = []  # kept, so that one warning covers them

    def __call__(
        self, cameras: Sequence[int], photos: Sequence[Photo], moving: Sequence[DepthPrior], regions: Sequence[Array]
    ) -> list[DepthPrior]:
        """The `moving` priors of those cameras, improved. The background shows outside their `regions`."""
        from fewsplat.depth import merge

        assert self._source is not None
        whole = list(map(_over, moving, (self._backgrounds[c] for c in cameras), regions))
        merge.log.addFilter(self._keep)
        try:
            return merge.merge_priors(Capture(tuple(photos), posed=True), whole, self._source, MERGE)
        finally:
            merge.log.removeFilter(self._keep)

    def _keep(self, record: logging.LogRecord) -> bool:
        self.refusals.append(record.getMessage())
        return False


def _over(front: DepthPrior, back: DepthPrior, region: Array) -> DepthPrior:
    depth, trust = np.where(region, front.depth, back.depth), np.where(region, front.trust, back.trust)
    return DepthPrior(depth, trust, np.where(region[..., None], front.normal, back.normal))
