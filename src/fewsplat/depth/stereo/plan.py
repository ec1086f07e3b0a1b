"""What is known of a view before a level is matched: its sources, their exposures, and its range of depth."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from fewsplat.depth.stereo.formulas import parallax, transfer
from fewsplat.depth.stereo.level import SUPPORT, Level
from fewsplat.depth.stereo.sources import best_sources, grid, likely_sources, nearest_shared, warp
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

SOURCES = 3

# A link is one row of floats about a source: the warp to it, the warp back, its last column and row, its
# index, the gains that take this view's colours to its own, and 1 / the colour change that means a mismatch.
BACKWARD, LAST_X, LAST_Y, SOURCE, GAIN, STRICTNESS, LINK_SIZE = 12, 24, 25, 26, 27, 30, 31
_UNKNOWN_TONE = (1.0, 1.0, 1.0, 1 / 200)


class Search(NamedTuple):
    """A plan at one level, as the kernels take it."""

    photo: int  # the view; numba reserves that name
    width: int
    height: int
    focal: float
    far: float  # least inverse depth
    near: float  # greatest inverse depth that is guessed
    parallax: float  # pixels moved in the closest source per unit of inverse depth
    links: Array  # (S, LINK_SIZE) float32


@dataclass(frozen=True, eq=False)
class Plan:
    view: int
    camera: Camera  # the one whose pixels `points` are in
    others: Sequence[int]  # the views that may be sources
    sources: Sequence[int]
    points: Array  # (N, 3) a sample of the scene, as (u, v, q)
    far: float
    near: float
    tones: dict[int, tuple[float, ...]] = field(default_factory=dict)  # a source's gains and strictness

    @classmethod
    def blind(cls, cameras: Sequence[Camera], view: int, others: Sequence[int]) -> Self:
        """From the cameras alone: every depth at which the pictures overlap."""
        sources, others = likely_sources(cameras, view, others)
        near = max(nearest_shared(cameras[view], cameras[source]) for source in sources)
        return cls(view, cameras[view], others, sources, grid(cameras[view], near / 3), near / 5000, near)

    def at(self, level: Level) -> Search:
        here, links, rates = level.cameras[self.view], [], []
        u, v, q = self.points.T
        for source in self.sources:
            there = level.cameras[source]
            tone = self.tones.get(source, _UNKNOWN_TONE)
            links.append(
                [*warp(here, there).flat, *warp(there, here).flat, there.width - 1, there.height - 1, source, *tone]
            )
            forward = warp(self.camera, there).ravel()
            rates.append(np.median(np.hypot(*parallax(forward, *transfer(forward, u, v, q)))))
        numbers = map(float, (here.fx, self.far, self.near, min(rates)))
        focal, far, near, rate = numbers
        return Search(self.view, here.width, here.height, focal, far, near, rate, np.array(links, np.float32))

    def informed(self, level: Level) -> Self:
        """Corrected by the pixels of `level` that have support."""
        planes = level.crop(level.planes[self.view], self.view)
        v, u = np.nonzero(planes[SUPPORT])
        if len(u) == 0:
            return self
        points = np.column_stack([u, v, planes[0, v, u]])[:: len(u) // 2000 + 1]
        lowest, middle, highest = np.quantile(points[:, 2], [0.005, 0.5, 0.99])
        tones = {source: _tone(level, self.view, source, points) for source in self.sources}
        far, near = max(middle / 50, lowest / 2), 1.5 * highest
        return replace(self, camera=level.cameras[self.view], points=points[::10], far=far, near=near, tones=tones)

    def with_best_sources(self, cameras: Sequence[Camera]) -> Self:
        cameras = [self.camera if view == self.view else camera for view, camera in enumerate(cameras)]
        return replace(self, sources=best_sources(cameras, self.view, self.others, self.points, SOURCES))


def _tone(level: Level, view: int, source: int, points: Array) -> tuple[float, ...]:
    """The gains and strictness of a link, from the points on which both views agree."""
    u, v, q = points.T
    x, y, ratio = transfer(warp(level.cameras[view], level.cameras[source]).ravel(), u, v, q)
    width, height = level.size(source)
    column, row = np.clip(x + 0.5, 0, width - 1).astype(int), np.clip(y + 0.5, 0, height - 1).astype(int)
    their_q = level.crop(level.planes[source, 0], source)[row, column]
    shared = (np.hypot(column - x, row - y) < 1) & (np.abs(their_q - q * ratio) < 0.03 * their_q)
    if shared.sum() < 20:
        return _UNKNOWN_TONE
    packed = (
        level.crop(level.colours[view], view)[v.astype(int), u.astype(int)],
        level.crop(level.colours[source], source)[row, column],
    )
    own, other = (colour[shared].view(np.uint8).reshape(-1, 4)[:, :3] + 1.0 for colour in packed)
    gain = np.median(other / own, axis=0)
    return *gain, 1 / (10 + 3 * np.median(np.abs(own * gain - other).sum(1)))
