"""Stereo from coarse to fine. Each level is matched, verified and filled, and starts the next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.fill.complete import fill
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.depth.stereo.groups import by_view, in_groups
from fewsplat.depth.stereo.level import SUPPORT, Level
from fewsplat.depth.stereo.patchmatch import Effort, match
from fewsplat.depth.stereo.plan import Plan, Search
from fewsplat.depth.stereo.sources import elsewhere
from fewsplat.depth.verify import verify
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.threads import threaded

COARSEST = 128
"""The first level's long side, to within a factor of 1.42."""
_MATCHING = (Effort(sweeps=8, draws=6), Effort(sweeps=4, draws=3), Effort(sweeps=2, draws=1))  # first, middle, last
_FILL_ROUNDS = 16, 8, 4
_VERIFIED_SUPPORT = 0.3


class Pyramid:
    """Every photo must have another that was taken `elsewhere`. Lists hold the latest level, by view."""

    level: Level
    plans: list[Plan]
    planes: list[Any]  # (4, h, w) filled planes and their support; None before the first level
    measured: list[Array]  # (h, w) bool: where there is parallax enough

    def __init__(self, photos: Sequence[Photo], seed: int) -> None:
        centres = np.array([photo.camera.centre for photo in photos])
        self._unit = float(np.linalg.norm(centres - centres.mean(0), axis=1).mean())  # keeps float32 near 1
        self._photos = [replace(photo, camera=photo.camera.rebased(centres[0], self._unit)) for photo in photos]
        self._cameras = [photo.camera for photo in self._photos]
        self._rng = np.random.default_rng(seed % 2**64)
        side = max(max(camera.width, camera.height) for camera in self._cameras)
        self._sides = [side / 2**k for k in range(max(0, round(np.log2(side / COARSEST))), -1, -1)]
        self._done = 0
        self.plans = [Plan.blind(self._cameras, view, others) for view, others in enumerate(elsewhere(photos))]
        self.planes = [None] * len(photos)

    def solve(self, long_side: float = np.inf) -> Self:
        """Go on to the finest level within `long_side`, and at least to the first."""
        while self._done < len(self._sides) and (self._done == 0 or self._sides[self._done] <= long_side):
            self._next_level()
            self._done += 1
        return self

    def _next_level(self) -> None:
        stage = 0 if self._done == 0 else 2 if self._done == len(self._sides) - 1 else 1
        level = self.level = Level.of(self._photos, self._sides[self._done])
        if self._done == 1:
            self.plans = [plan.with_best_sources(self._cameras) for plan in self.plans]
        if self._done > 0:
            list(threaded(level.start_from, range(len(self.planes)), self.planes))
        searches, random = [plan.at(level) for plan in self.plans], self._rng.bit_generator
        # At the first level, another group's views would have no planes to agree with.
        matching = in_groups(partial(_matched, _MATCHING[stage], random.state), level, searches, whole=stage == 0)
        for view, (planes, state) in enumerate(matching):
            level.planes[view, :SUPPORT], random.state = planes, state
        del matching
        self.measured = []
        for view, (support, measured) in enumerate(in_groups(_checked, level, searches)):
            level.planes[view, SUPPORT] = support
            self.measured.append(level.crop(measured, view))
        self.plans = [plan.informed(level) for plan in self.plans]
        searches, keys = [plan.at(level) for plan in self.plans], self._rng.integers(2**30, size=len(self.plans))
        self.planes = in_groups(partial(_filled, _FILL_ROUNDS[stage]), level, searches, self.planes, keys.tolist())

    def verified(self, view: int) -> Array:
        """(h, w) bool."""
        return self.measured[view] & (self.planes[view][SUPPORT] > _VERIFIED_SUPPORT)

    def priors(self) -> list[DepthPrior]:
        """The latest level, in the photos' world."""
        return list(threaded(self._prior, range(len(self.planes))))

    def _prior(self, view: int) -> DepthPrior:
        camera, (q, gu, gv, _) = self.level.cameras[view], self.planes[view]
        known = q > 0
        q = np.where(known, q, 1)
        u = np.arange(camera.width, dtype=np.float32) + np.float32(0.5 - camera.cx)
        v = np.arange(camera.height, dtype=np.float32)[:, None] + np.float32(0.5 - camera.cy)
        away = np.stack([gu * camera.fx, gv * camera.fy, q - gu * u - gv * v], dtype=np.float32)
        normal = np.stack(tuple(away / -np.linalg.norm(away, axis=0)), axis=-1)
        trust = known * np.where(self.verified(view), np.uint8(VERIFIED), np.uint8(PROPOSED))
        return DepthPrior(known * (self._unit / q), trust, normal)


def _matched(effort: Effort, state: Mapping[str, Any], level: Level, searches: Sequence[Search]) -> list[Any]:
    """Each view's planes, and the state in which they left the random generator."""
    rng = np.random.default_rng()
    rng.bit_generator.state = state
    match(level, searches, effort, rng)
    return [(level.planes[search.photo, :SUPPORT].copy(), rng.bit_generator.state) for search in searches]


def _checked(level: Level, searches: Sequence[Search]) -> list[tuple[Array, Array]]:
    return by_view(partial(verify, level), searches)


def _filled(rounds: int, level: Level, searches: Sequence[Search], coarse: list[Any], keys: list[int]) -> list[Array]:
    return by_view(partial(fill, level), searches, coarse, [rounds] * len(keys), keys)
