"""The second source of a keyframe's depth: a monocular prior, aligned to stereo and verified against it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fewsplat.capture.photo import Capture, Photo
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array

MERGE = MergeSettings(graph=False)


@dataclass(eq=False)
class Monocular:
    source: MonoSource
    backgrounds: Sequence[DepthPrior]  # each camera's, which anchors the alignment
    refusals: list[logging.LogRecord] = field(default_factory=list)  # kept, so that one warning covers them

    def merged(
        self, cameras: Sequence[int], photos: Sequence[Photo], moving: Sequence[DepthPrior], regions: Sequence[Array]
    ) -> list[DepthPrior]:
        """The `moving` priors of those cameras, improved. The background shows outside their `regions`."""
        from fewsplat.depth import merge

        whole = [_over(*each) for each in zip(moving, (self.backgrounds[c] for c in cameras), regions, strict=True)]
        merge.log.addFilter(self._keep)
        try:
            return merge.merge_priors(Capture(tuple(photos), posed=True), whole, self.source, MERGE)
        finally:
            merge.log.removeFilter(self._keep)

    def _keep(self, record: logging.LogRecord) -> bool:
        self.refusals.append(record)
        return False

    def warn(self) -> None:
        if self.refusals:
            logging.getLogger(__name__).warning(
                "At keyframes, %d times, as in: %s", len(self.refusals), self.refusals[0].getMessage()
            )


def _over(front: DepthPrior, back: DepthPrior, region: Array) -> DepthPrior:
    depth, trust = np.where(region, front.depth, back.depth), np.where(region, front.trust, back.trust)
    return DepthPrior(depth, trust, np.where(region[..., None], front.normal, back.normal))
