"""Dense, precise matches between two pictures, grown from a matcher's seeds."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.epipolar import sampson
from fewsplat.matching.patches import COLUMNS, COVARIANCE, JACOBIAN, SCORE, settle, spread
from fewsplat.matching.picture import Picture
from fewsplat.matching.seeds import Seeds

LEAST_MATCHES = 16
_LEAST_CELLS = 28
_MOST_PER_CELL = 10
MOST_SEEDS = 1500
_GUIDE_PIXELS = 3.0
_PLANE_PIXELS = 3.0


@dataclass(frozen=True, eq=False)
class Sightings:
    """Where some of one picture's anchors are in another."""

    anchors: Array  # (N,) indices
    starts: Array  # (N, 2) the anchors' own positions
    ends: Array  # (N, 2)
    covariances: Array  # (N, 2, 2) of `ends`


@dataclass(frozen=True, eq=False)
class Pair:
    """Per-match arrays list `forward`, then `backward`."""

    forward: Sightings
    backward: Sightings
    fundamental: Array  # (3, 3): second' F first = 0
    inliers: Array  # (N,) bool: the matches that it explains
    cells: int  # how many grid cells those cover, in the picture where that is fewer

    @property
    def positions(self) -> tuple[Array, Array]:
        """The matches in the first picture and in the second."""
        return _positions(self.forward, self.backward)

    @property
    def strength(self) -> int:
        return int(self.inliers.sum())

    @cached_property
    def homography(self) -> tuple[Array, int]:
        """The one that maps the most inliers, and how many it leaves: only those prove depth."""
        first, second = (positions[self.inliers] for positions in self.positions)
        every = thinned(len(first), 200)
        matrix = cv2.findHomography(first[every], second[every], cv2.RANSAC, _PLANE_PIXELS, maxIters=100)[0]
        matrix = np.eye(3) if matrix is None else matrix
        misses = np.linalg.norm(cv2.perspectiveTransform(first[None], matrix)[0] - second, axis=1)
        return matrix, int((misses > _PLANE_PIXELS).sum())

    @property
    def broad(self) -> bool:
        """Whether it rules out chance. A blob blown up to fit another matches often, but in few cells."""
        return self.cells >= _LEAST_CELLS

    @property
    def flat(self) -> bool:
        """Whether the matches might all lie on one plane, or at infinity."""
        return self.homography[1] < max(12, 0.15 * self.strength)


def match_pair(first: Picture, second: Picture, seeds: Seeds) -> Pair | None:
    """None if the pictures show nothing in common."""
    seeds = seeds[:MOST_SEEDS]
    found = _settled(first, second, seeds.first, seeds.second, seeds.jacobians)
    seeds = Seeds(seeds.first, *_warps(found))[found[:, SCORE] > 0]
    sure = _supported(seeds)
    if sure.sum() >= LEAST_MATCHES:
        # Guided matching: a seed with no neighbour to vouch for it stands if it lies on its epipolar line.
        guide = fundamental(seeds.first[sure], seeds.second[sure], _GUIDE_PIXELS)
        sure |= sampson(guide, seeds.first, seeds.second) < _GUIDE_PIXELS / 2
    if not sure.any():
        return None
    forward, backward = _grown(first, second, seeds[sure]), _grown(second, first, seeds[sure].reversed())
    a, b = _positions(forward, backward)
    if len(a) < LEAST_MATCHES:
        return None
    matrix = fundamental(a, b, 1.0)
    inliers = sampson(matrix, a, b) < 1.5
    cells = min(len(np.unique(each.cells_at(xy[inliers]))) for each, xy in ((first, a), (second, b)))
    pair = Pair(forward, backward, matrix, inliers, cells)
    # A speck blown up over half of the other picture would outvote true pairs.
    speck = not pair.broad and pair.strength > _MOST_PER_CELL * cells
    return pair if pair.strength >= LEAST_MATCHES and not speck else None


def thinned(count: int, most: int) -> Array:
    """At most `most` indices below `count`, evenly spread."""
    return np.linspace(0, count, min(count, most), endpoint=False).astype(int)


def fundamental(first: Array, second: Array, pixels: float) -> Array:
    """By RANSAC; NaN if there is none."""
    every = thinned(len(first), 600)
    try:
        matrix = cv2.findFundamentalMat(first[every], second[every], cv2.USAC_DEFAULT, pixels, 0.999, 2000)[0]
    except cv2.error:  # on some degenerate matches it asserts, where on others it finds nothing
        matrix = None
    if matrix is None:  # one homography maps every match, and any epipole will do
        homography = cv2.findHomography(first[every], second[every], cv2.RANSAC, pixels)[0]
        return np.full((3, 3), np.nan) if homography is None else np.cross((1, 0, 0), homography, axis=0)
    return matrix


def _positions(forward: Sightings, backward: Sightings) -> tuple[Array, Array]:
    return np.concatenate([forward.starts, backward.ends]), np.concatenate([forward.ends, backward.starts])


def _warps(matches: Array) -> tuple[Array, Array]:
    return matches[:, :JACOBIAN].astype(float), matches[:, JACOBIAN:SCORE].reshape(-1, 2, 2).astype(float)


def _settled(source: Picture, target: Picture, starts: Array, ends: Array, jacobians: Array) -> Array:
    matches = np.zeros((len(starts), COLUMNS), np.float32)
    matches[:, :JACOBIAN], matches[:, JACOBIAN:SCORE] = ends, jacobians.reshape(-1, 4)
    settle(source.pyramid, target.pyramid, np.ascontiguousarray(starts, np.float32), matches)
    return matches


def _supported(seeds: Seeds) -> Array:
    """Whether each seed and some other one nearby predict each other. Chance look-alikes stand alone."""
    x, y = seeds.first.T.astype(np.float32)
    apart = (x - x[:, None]) ** 2 + (y - y[:, None]) ** 2
    i, j = np.nonzero((apart > 12**2) & (apart < 90**2))
    steps, moves = seeds.first[j] - seeds.first[i], seeds.second[j] - seeds.second[i]
    misses = [np.einsum("nij,nj->ni", seeds.jacobians[k], steps) - moves for k in (i, j)]
    agree = sum((miss**2).sum(axis=1) for miss in misses) < 0.1 * (moves**2).sum(axis=1)
    return np.bincount(i[agree], minlength=len(seeds)) > 0


def _grown(source: Picture, target: Picture, seeds: Seeds) -> Sightings:
    anchors = source.anchors
    cells, chosen = np.unique(source.cells_at(seeds.first), return_index=True)
    shown = ~np.isnan(anchors[cells, 0])
    cells, seeds = cells[shown], seeds[chosen[shown]]
    predicted = seeds.second + np.einsum("nij,nj->ni", seeds.jacobians, anchors[cells] - seeds.first)
    matches = np.zeros((len(anchors), COLUMNS), np.float32)
    matches[cells] = _settled(source, target, anchors[cells], predicted, seeds.jacobians)
    tries = np.isnan(anchors[:, 0]).astype(np.int32) * 1000
    spread(source.pyramid, target.pyramid, anchors, source.columns, matches, np.empty_like(tries), tries)
    found = np.flatnonzero((matches[:, SCORE] > 0) & target.shows(matches[:, :JACOBIAN]))
    covariances = matches[found, COVARIANCE:].reshape(-1, 2, 2).astype(float)
    return Sightings(found, anchors[found].astype(float), _warps(matches[found])[0], covariances)
