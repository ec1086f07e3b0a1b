"""A model held against the matches: what it explains, and the points that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import groups
from fewsplat.poses.model import Model
from fewsplat.poses.rigid import degrees_between
from fewsplat.poses.tracks import Sight, Tracks

FITS = 2.0
"""The largest error, in pixels, of a sighting that a model explains."""
LEAST_SUPPORT = 20
"""The fewest explained sightings that tie two photos together."""
_SAME_DEPTH = 0.1
_SURE_PARALLAX = np.radians(0.3)


@dataclass(frozen=True, eq=False)
class Fit:
    model: Model
    tracks: Tracks  # of all photos, placed or not
    doubt: Array  # (V,) each pose's standard deviation in degrees; infinite where unknown

    @cached_property
    def sight(self) -> Sight:
        return Sight(self.model, self.tracks.among(self.model))

    @cached_property
    def nearness(self) -> Array:
        return self.sight.triangulate()

    @cached_property
    def errors(self) -> Array:
        return self.sight.errors(self.nearness)

    @cached_property
    def score(self) -> float:
        """How many sightings it explains, each counting less as its error grows."""
        return float(self._credits.sum())

    def score_across(self, side: Array) -> float:
        """The part of the score between the photos of `side` (V,) and the others."""
        return float(self._credits[side[self.sight.tracks.sources] != side[self.sight.tracks.targets]].sum())

    @cached_property
    def _credits(self) -> Array:
        return np.where(self.errors < FITS, 1 / (1 + self.errors**2), 0)

    @cached_property
    def support(self) -> Array:
        """(V, V) symmetric: how many matches of each pair it explains."""
        return self._by_pair(self.errors < FITS)

    @cached_property
    def confirmed(self) -> Array:
        """(V, V) how many of those it explains in a third photo too."""
        fits, track = self.errors < FITS, self.sight.tracks.track
        return self._by_pair(fits & (np.bincount(track, fits)[track] > 1))

    @cached_property
    def misread(self) -> Array:
        """(V,) the share of each photo's sensor readings that its matches contradict."""
        tracks, count = self.sight.tracks, len(self.model.lenses)
        if not (read := tracks.read(self.model)).any():
            return np.zeros(count)
        wrong = (np.abs(self.nearness - read) > _SAME_DEPTH * read) & (self.sight.errors(read) > FITS)
        return np.bincount(tracks.sources, wrong * (read > 0), count) / np.maximum(
            np.bincount(tracks.sources, read > 0, count), LEAST_SUPPORT
        )

    @property
    def parallax(self) -> float:
        """In degrees: the median over the matches."""
        return float(np.degrees(np.median(self.sight.parallax(self.nearness))))

    def turned_from(self, other: "Fit") -> Array:
        """(V,) in degrees: how differently the two turn each photo, beside the best supported one."""
        apart = np.zeros(len(self.doubt))
        common = sorted(set(self.model.poses) & set(other.model.poses), key=lambda i: -self.support[i].sum())
        if common:
            ours, theirs = (np.array([fit.model.poses[i][:3, :3] for i in common]) for fit in (self, other))
            apart[common] = degrees_between(ours @ ours[0].T, theirs @ theirs[0].T)
        return apart

    def _by_pair(self, chosen: Array) -> Array:
        tracks, count = self.sight.tracks, len(self.model.lenses)
        counts = np.bincount((tracks.sources * count + tracks.targets)[chosen], minlength=count**2)
        return counts.reshape(count, count) + counts.reshape(count, count).T

    def largest_group(self, among: Array | bool = True) -> list[int]:
        """The most photos that explained matches hold together. `among` (V,) says which may take part."""
        tied = (self.support >= LEAST_SUPPORT) & np.outer(among, among)
        return groups(len(tied), map(tuple, np.argwhere(np.triu(tied))))[0]

    @cached_property
    def _solid(self) -> tuple[Array, Array]:
        """The sorted names of the tracks that are explained and have some parallax, and their points."""
        solid = np.flatnonzero((self.errors < FITS) & (self.sight.parallax(self.nearness) > _SURE_PARALLAX))
        names, first = np.unique(self.sight.tracks.names[solid], return_index=True)
        return names, self.sight.points(self.nearness)[solid[first]]

    @property
    def points(self) -> Array:
        """(N, 3) in the world."""
        return self._solid[1]

    def seen_by(self, photo: int) -> tuple[Array, Array]:
        """The known points that a photo sees: positions (N, 2) and points (N, 3)."""
        (names, points), wanted = self._solid, self.tracks[self.tracks.targets == photo]
        found = np.isin(wanted.names, names)
        return wanted.ends.T[found], points[np.searchsorted(names, wanted.names[found])]


def unadjusted(model: Model, tracks: Tracks) -> Fit:
    return Fit(model, tracks, np.full(len(model.lenses), np.inf))
