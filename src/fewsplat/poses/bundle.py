"""Bundle adjustment of poses, lenses and inverse depths, by Levenberg-Marquardt.

Each sighting is weighted by its own covariance, and the lenses have a prior. Few photos leave some
combination of focal length and principal point almost free, and the prior is what holds it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.poses.model import LOG_FOCAL, Model, lenses_of
from fewsplat.poses.slopes import LENS, WIDTH, depth_slopes, slopes
from fewsplat.poses.tracks import Sight, Tracks, apply

_FREEDOM = 4
"""Errors follow Student's t with this many degrees of freedom."""
_INDEPENDENT = 150
"""However many sightings a link has, they share enough error to be worth no more than this many."""
_HINTS, _READINGS = 10, 150
"""A link's depth hints are together worth this many measurements: if estimated, and if from a sensor."""
_LEAST_DAMPING = 1e-10
_LONGEST_STEP = 0.3
_VALLEY_DAMPING = 1e-5
_SETTLED = 1e-4
"""A step that promises less than this share of the cost is not taken."""


def adjust(model: Model, tracks: Tracks, steps: int, at_infinity: bool = False) -> "State":
    """Refine the placed photos. `tracks` must lie among them. `at_infinity` forbids all parallax."""
    sight = Sight(model, tracks)
    nearness = np.zeros(len(tracks)) if at_infinity else sight.triangulate()
    precision = np.linalg.inv(model.lens_covariance())
    state, damping = State(model, sight, nearness, precision), _LEAST_DAMPING
    for _ in range(steps):
        cost = state.cost(state.noise)
        if damping > 1 or state.promise_under(precision) < _SETTLED * cost:
            break
        trial = state.moved(damping)
        if not trial.cost(state.noise) < cost:
            # A long step leaves the floor of a curved valley. A damped one from there returns to it.
            trial = trial.moved(max(damping, _VALLEY_DAMPING))
        if trial.cost(state.noise) < cost:
            state, damping = trial, max(damping / 10, _LEAST_DAMPING)
        else:
            damping = max(damping * 10, 1e-6)
    return state


@dataclass(frozen=True, eq=False)
class Normal:
    """The sightings' normal equations over every photo's parameters, with the inverse depths eliminated."""

    hessian: Array  # (10V, 10V)
    gradient: Array  # (10V,)
    depth_steps: Array  # (P,) if no camera moved
    couplings: list[tuple[slice, Array, Array]]  # a photo's tracks, the parameters they touch, and how


@dataclass(frozen=True, eq=False)
class State:
    model: Model
    sight: Sight
    nearness: Array  # (M,) the inverse depth of each sighting's track
    precision: Array  # (4V, 4V) of the lenses' prior

    @cached_property
    def squares(self) -> Array:
        """(M,) squared errors, in standard deviations."""
        return (apply(self.sight.tracks.whitening, self.sight.project(self.nearness)[2]) ** 2).sum(axis=0)

    @cached_property
    def noise(self) -> Array:
        """(M,) the squared error at which a sighting's weight halves.

        It follows each link's own errors, so a rough start is pulled in and a false link ends with no weight.
        """
        noise = np.empty_like(self.squares)
        for _, _, run in self.sight.tracks.links:
            third = (run.stop - run.start) // 3
            noise[run] = max(0.8, 7 * np.partition(self.squares[run], third)[third])
        return noise

    @cached_property
    def worth(self) -> Array:
        counts = np.array([run.stop - run.start for _, _, run in self.sight.tracks.links])
        return np.repeat(_FREEDOM / (1 + counts / _INDEPENDENT), counts)

    @cached_property
    def weights(self) -> Array:
        return self.worth / (self.noise + self.squares)

    @cached_property
    def offsets(self) -> Array:
        """(4V,) how far the lenses are from their guesses."""
        return (self.model.lenses - lenses_of(self.model.guesses)).ravel()

    @cached_property
    def depth_damping(self) -> float:
        """Near an epipole nothing else would keep a depth's step in bounds."""
        return 0.01 / np.quantile(np.abs(self.nearness), 0.7) ** 2 if self.nearness.any() else np.inf

    def hinted(self, nearness: Array) -> tuple[float, Array, Array]:
        """What the model's depth hints add to the cost, and to each track's gradient and stiffness."""
        tracks, cost = self.sight.tracks, 0.0
        gaps, weights = np.zeros((2, len(tracks)))
        for source, _, run in tracks.links:
            if source in self.model.hints:
                hints, spreads = self.model.hints[source][:, tracks.anchors[run]]
                worth = (_READINGS if source in self.model.readings else _HINTS) / (run.stop - run.start)
                gaps[run] = (nearness[run] - hints) * (hints > 0)
                variances = (spreads * hints) ** 2 + 1e-30
                weights[run] = worth * (hints > 0) / (variances + gaps[run] ** 2)
                cost += worth * np.log1p(gaps[run] ** 2 / variances).sum()
        return (
            cost,
            np.bincount(tracks.track, weights * gaps),
            np.bincount(tracks.track, weights) + self.depth_damping,
        )

    def cost(self, noise: Array) -> float:
        priors = self.offsets @ self.precision @ self.offsets + self.hinted(self.nearness)[0]
        return float(self.worth @ np.log1p(self.squares / noise) + priors)

    @cached_property
    def normal(self) -> Normal:
        tracks, count = self.sight.tracks, WIDTH * len(self.model.lenses)
        rows = slopes(self.sight, self.nearness) * np.sqrt(self.weights)
        by_depth = np.einsum("cim,im->cm", rows, rows[-2])
        _, pull, stiffness = self.hinted(self.nearness)
        stiffness += np.bincount(tracks.track, by_depth[-2])
        depth_steps = -(pull + np.bincount(tracks.track, by_depth[-1])) / stiffness
        hessian, gradient, couplings = np.zeros((count, count)), np.zeros(count), []
        for source, group in groupby(tracks.links, key=lambda link: link[0]):
            links = list(group)
            numbers = tracks.track[links[0][2].start : links[-1][2].stop]
            own = slice(numbers.min(), numbers.max() + 1)
            photos = np.array([source, *(target for _, target, _ in links)])
            columns = (photos[:, None] * WIDTH + np.arange(WIDTH)).ravel()
            coupling, block = np.zeros((own.stop - own.start, len(columns))), np.zeros((len(columns),) * 2)
            for n, (_, _, run) in enumerate(links, 1):
                local, flat = (np.r_[:WIDTH, n * WIDTH : (n + 1) * WIDTH], rows[..., run].reshape(len(rows), -1))
                products, where = flat @ flat.T, tracks.track[run] - own.start
                block[local[:, None], local] += products[:-2, :-2]
                gradient[columns[local]] += products[:-2, -1]
                coupling[where[:, None], local] += by_depth[:-2, run].T
            scaled = coupling / stiffness[own, None]
            hessian[columns[:, None], columns] += block - coupling.T @ scaled
            gradient[columns] += depth_steps[own] @ coupling
            couplings.append((own, columns, scaled))
        return Normal(hessian, gradient, depth_steps, couplings)

    def equations(self, damping: float, precision: Array) -> tuple[Array, Array]:
        """The Hessian and gradient, with the prior."""
        hessian, gradient = self.normal.hessian.copy(), self.normal.gradient.copy()
        hessian[np.diag_indices_from(hessian)] += damping * np.abs(np.diag(hessian)) + 1e-9
        lens = np.flatnonzero(np.arange(len(gradient)) % WIDTH >= LENS)
        hessian[lens[:, None], lens] += precision
        gradient[lens] += precision @ self.offsets
        return hessian, gradient

    def promise_under(self, precision: Array) -> float:
        """How far the cost would fall if it were quadratic, and the lenses had this prior."""
        hessian, gradient = self.equations(_LEAST_DAMPING, precision)
        return float(
            gradient @ np.linalg.solve(hessian, gradient) + self.offsets @ (self.precision - precision) @ self.offsets
        )

    def moved(self, damping: float) -> "State":
        """After one step, with each depth then fitted afresh to the moved cameras."""
        tracks, step = self.sight.tracks, -np.linalg.solve(*self.equations(damping, self.precision))
        depth_steps = self.normal.depth_steps.copy()
        for own, columns, coupling in self.normal.couplings:
            depth_steps[own] -= coupling @ step[columns]
        step = step.reshape(-1, WIDTH)
        share = 1 / max(1, np.abs(step[:, [0, 1, 2, LENS + LOG_FOCAL]]).max() / _LONGEST_STEP)
        poses = {i: _moved_pose(pose, share * step[i], self.distances[i]) for i, pose in self.model.poses.items()}
        model = replace(self.model, poses=poses, lenses=self.model.lenses + share * step[:, LENS:])
        sight, nearness = Sight(model, tracks), self.nearness + share * depth_steps[tracks.track]
        slope, error = depth_slopes(sight, nearness)
        _, pull, stiffness = self.hinted(nearness)
        pull += np.bincount(tracks.track, self.weights * (slope * error).sum(axis=0))
        stiffness += np.bincount(tracks.track, self.weights * (slope**2).sum(axis=0))
        return State(model, sight, nearness - (pull / stiffness)[tracks.track], self.precision)

    @cached_property
    def distances(self) -> Array:
        """(V,) the typical depth of what each photo sees."""
        closeness = np.maximum(self.nearness, 0) / self.sight.project(self.nearness)[1]
        logs, count = np.log(closeness + (0.1 * closeness.mean() or 1)), len(self.model.lenses)
        total, weight = (np.bincount(self.sight.tracks.targets, self.weights * x, count) for x in (logs, 1))
        return np.exp(-total / (weight + 1e-30))


def _moved_pose(pose: Array, step: Array, distance: float) -> Array:
    """The camera swings about the scene, `distance` ahead, and backs away in proportion as it zooms in.

    To first order this is the step as given. Beyond, it follows the curves that few photos fix least.
    """
    rotation = pose[:3, :3]
    ahead = distance * rotation[2]
    pivot, drift = ahead - rotation.T @ pose[:3, 3], -rotation @ (np.cross(step[:3], ahead) + step[3:LENS])
    depth = distance * np.exp(np.clip(drift[2] / distance, -1, 1))
    turned = rotation @ from_axis_angle(-step[:3])
    return rigid(turned, (*drift[:2], depth) - turned @ pivot)
