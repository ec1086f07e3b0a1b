"""Relative pose from matches and monocular depth that is right only up to scale and shift, after MadPose.

RANSAC draws from two solvers: one on the depths, which needs few matches and minds no plane, and the
five-point solver, which no depth error can mislead. Each hypothesis is scored on both kinds of evidence.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self, TypeAlias

import numpy as np
import poselib

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.matching.epipolar import cross_matrix, homogeneous, signed_sampson
from fewsplat.matching.pair import thinned
from fewsplat.poses.model import ANY_FOCAL
from fewsplat.poses.rigid import nearest_rotation

Focals: TypeAlias = Literal["known", "shared", "separate"]

_SCALE, _SHIFTS, _ZOOMS = 0, 1, 3
"""In `corrections`: the second depth's log scale, both shifts, both focals' log ratios to the guess."""
_FREE = {"known": np.eye(5)[:3], "shared": np.vstack([np.eye(5)[:3], (0, 0, 0, 1, 1)]), "separate": np.eye(5)}
_REPROJECTION_PIXELS, _SAMPSON_PIXELS = 8.0, 2.0
_SAMPLES = 200
_INDEPENDENT = 3
"""A depth map errs in broad swells, so all its matches together are worth about this many."""


@dataclass(frozen=True, eq=False)
class Observed:
    """One photo's side of N matches."""

    camera: Camera
    positions: Array  # (N, 2)
    values: Array  # (N,) monocular depth or disparity
    shifts: tuple[float, float]  # the least and most that may be added to a value
    disparity: bool = False

    def __getitem__(self, chosen: Array) -> Self:
        return replace(self, positions=self.positions[chosen], values=self.values[chosen])

    def depths(self, shift: Array) -> Array:
        shifted = np.maximum(self.values + np.clip(shift, *self.shifts), 1e-3)
        return 1 / shifted if self.disparity else shifted

    def rays(self, zoom: Array) -> Array:
        return homogeneous(self.plane * np.exp(-zoom)[..., None])

    @property
    def plane(self) -> Array:
        return (self.positions - (self.camera.cx, self.camera.cy)) / (self.camera.fx, self.camera.fy)


def observed(camera: Camera, positions: Array, whole: Array, disparity: bool = False) -> Observed:
    """`whole` is a monocular map (H, W) of all that `camera` sees, at any size; NaN where unknown."""
    grid = np.array(whole.shape[::-1])
    x, y = np.clip(np.nan_to_num(positions) * grid / (camera.width, camera.height), 0, grid - 1).astype(int).T
    low, middle, high = np.nanquantile(whole[::4, ::4].astype(float), (0.25, 0.5, 0.75))
    unit = max(abs(middle), high - low, 1e-30)
    # MoRe's bound: a larger shift would flatten the map. Disparity is often given with its least value as 0.
    bound = 0.5 * (high - low) / unit + 1e-6
    values = np.where(np.isnan(positions[:, 0]), np.nan, whole[y, x] / unit)
    return Observed(camera, positions, values, (-bound, bound * (20 if disparity else 1)), disparity)


@dataclass(frozen=True, eq=False)
class DepthPose:
    """One hypothesis, or a batch of them along a leading axis."""

    rotation: Array  # (3, 3) second from first
    translation: Array  # (3,) in units of the first photo's corrected depth
    corrections: Array  # (5,)

    def __getitem__(self, chosen: int) -> Self:
        return type(self)(self.rotation[chosen], self.translation[chosen], self.corrections[chosen])

    def points(self, side: int, seen: Observed) -> Array:
        """(N, 3) in that side's own camera axes."""
        return _points(self.corrections, side, seen)


def madpose(
    first: Observed, second: Observed, focals: Focals = "known", seed: int = 0
) -> tuple[DepthPose, float] | None:
    """The best hypothesis and its cost, from 0 to 1. None if fewer than six matches have depth."""
    known = np.flatnonzero(np.isfinite(first.values + second.values))
    if len(known) < 6:
        return None
    first, second = (side[known[thinned(len(known), 400)]] for side in (first, second))
    rng = np.random.default_rng(seed)
    samples = rng.random((2, _SAMPLES, len(first.values))).argsort(axis=2)
    few = samples[0, :, : 3 if focals == "known" else 4]
    finalists = []
    for batch in (
        from_depths(first[few], second[few], focals),
        _from_five(first, second, samples[1, :, :5], focals, rng),
    ):
        for index in np.argsort(_cost(batch, first, second))[:2]:
            pose = _refined(batch[index], first, second, focals)
            finalists.append((pose, float(_cost(pose, first, second))))
    return min(finalists, key=lambda each: each[1])


def _points(corrections: Array, side: int, seen: Observed) -> Array:
    depths = seen.depths(corrections[..., _SHIFTS + side, None]) * np.exp(side * corrections[..., _SCALE, None])
    return seen.rays(corrections[..., _ZOOMS + side, None]) * depths[..., None]


def from_depths(first: Observed, second: Observed, focals: Focals) -> DepthPose:
    """For samples (K, 3 or 4): Newton's method makes each distance between points equal in both cameras."""
    i, j = np.triu_indices(first.values.shape[1], 1)

    def gaps(corrections: Array) -> Array:
        a, b = _points(corrections, 0, first), _points(corrections, 1, second)
        lengths = [((p[..., i, :] - p[..., j, :]) ** 2).sum(axis=-1) + 1e-12 for p in (a, b)]
        return 0.5 * np.log(lengths[1] / lengths[0])

    free, corrections = _FREE[focals], np.zeros((len(first.values), 5))
    corrections[:, _SCALE] = -gaps(corrections).mean(axis=1)
    for _ in range(8):
        now = gaps(corrections)
        slopes = ((gaps(corrections + 1e-6 * free[:, None]) - now) / 1e-6).transpose(1, 0, 2)
        step = np.linalg.solve(slopes @ slopes.mT + 1e-6 * np.eye(len(free)), slopes @ now[..., None])[..., 0]
        corrections = np.clip(corrections - np.clip(step, -0.5, 0.5) @ free, *_bounds(first, second))
    a, b = _points(corrections, 0, first), _points(corrections, 1, second)
    middle, other = a.mean(axis=1, keepdims=True), b.mean(axis=1, keepdims=True)
    rotations = nearest_rotation((b - other).mT @ (a - middle))
    return DepthPose(rotations, (other - middle @ rotations.mT)[:, 0], corrections)


def _from_five(
    first: Observed, second: Observed, samples: Array, focals: Focals, rng: np.random.Generator
) -> DepthPose:
    """The five-point solver, at a random focal length if that is unknown; scales are fitted to its points."""
    found = [(np.eye(3), np.ones(3), np.zeros(5), samples[0])]
    for sample in samples:
        corrections = rng.normal(0, 0.3, len(_FREE[focals]) - 3) @ _FREE[focals][3:]
        rays = [side[sample].rays(corrections[_ZOOMS + n, None]) for n, side in enumerate((first, second))]
        poses = poselib.relpose_5pt(*(each / np.linalg.norm(each, axis=1, keepdims=True) for each in rays))
        found += [(pose.R, pose.t, corrections, sample) for pose in poses]
    rotations, translations, corrections, chosen = map(np.array, zip(*found, strict=True))
    a, b = _points(corrections, 0, first[chosen]) @ rotations.mT, _points(corrections, 1, second[chosen])
    # The least squares u and v of u a + t = v b, for each match.
    scales = np.abs(np.linalg.pinv(np.stack([-a, b], axis=-1)) @ translations[:, None, :, None])[..., 0] + 1e-9
    u, v = np.median(scales, axis=1).T
    corrections[:, _SCALE] = np.log(v / u)
    return DepthPose(rotations, translations / u[:, None], corrections)


def _bounds(first: Observed, second: Observed) -> tuple[Array, Array]:
    low, high = np.array([(-30, 30), first.shifts, second.shifts, (-1.5, 2), (-1.5, 2)]).T
    return low, high


def _errors(pose: DepthPose, first: Observed, second: Observed) -> tuple[Array, Array]:
    """In pixels: reprojection into each photo (..., 2, N, 2), and Sampson's distance (..., N)."""
    rotation, translation = pose.rotation, pose.translation[..., None, :]
    moved = ((pose.points(1, second) - translation) @ rotation, pose.points(0, first) @ rotation.mT + translation)
    misses, inverses = [], []
    for side, (seen, points) in enumerate(zip((first, second), moved, strict=True)):
        zoom = np.exp(pose.corrections[..., _ZOOMS + side, None, None])
        misses.append((zoom * points[..., :2] / np.maximum(points[..., 2:], 1e-6) - seen.plane) * seen.camera.fx)
        inverses.append(np.linalg.inv(seen.camera.intrinsics) / zoom ** np.array([[1], [1], [0]]))
    fundamental = inverses[1].mT @ cross_matrix(pose.translation) @ rotation @ inverses[0]
    return np.stack(misses, axis=-3), signed_sampson(fundamental, first.positions, second.positions)


def _cost(pose: DepthPose, first: Observed, second: Observed) -> Array:
    """Truncated squares, with the same cap on Sampson's distance as on both reprojections together."""
    misses, distances = _errors(pose, first, second)
    by_depth = np.minimum((misses**2).sum(axis=-1) / _REPROJECTION_PIXELS**2, 1).mean(axis=(-2, -1))
    return (by_depth + np.minimum((distances / _SAMPSON_PIXELS) ** 2, 1).mean(axis=-1)) / 2


def _refined(pose: DepthPose, first: Observed, second: Observed, focals: Focals) -> DepthPose:
    """Robust least squares. Each kind of error is weighted by its spread, so poor depth counts little."""
    from scipy.optimize import least_squares

    free, bounds = _FREE[focals], _bounds(first, second)

    def moved(start: DepthPose, step: Array) -> DepthPose:
        corrections = np.clip(start.corrections + step[6:] @ free, *bounds)
        return DepthPose(from_axis_angle(step[:3]) @ start.rotation, start.translation + step[3:6], corrections)

    def residuals(
        step: Array, start: DepthPose, sides: tuple[Observed, Observed], spreads: tuple[float, float]
    ) -> Array:
        trial = moved(start, step)
        errors = (error.ravel() / spread for error, spread in zip(_errors(trial, *sides), spreads, strict=True))
        by_depth, by_line = (np.sign(error) * np.sqrt(4 * np.log1p(error**2 / 4)) for error in errors)
        worth = 0.25 / (1 + len(by_line) / _INDEPENDENT)  # its four numbers for each match tell one error
        return np.concatenate([np.sqrt(worth) * by_depth, by_line, trial.corrections[_ZOOMS:] / ANY_FOCAL])

    for slack in 4, 2, 1.5:
        misses, distances = _errors(pose, first, second)
        near = (np.abs(distances) < slack * _SAMPSON_PIXELS) & (np.abs(misses).max(axis=(0, 2)) < 0.1 * first.camera.fx)
        if near.sum() < 6:
            break
        spreads = (1.5 * np.median(np.abs(misses[:, near])) + 0.5, 1.5 * np.median(np.abs(distances[near])) + 0.1)
        arguments = pose, (first[near], second[near]), spreads
        pose = moved(pose, least_squares(residuals, np.zeros(6 + len(free)), args=arguments, max_nfev=10, ftol=1e-4).x)
    return pose
