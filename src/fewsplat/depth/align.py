"""Bringing monocular maps, which lack a scale and a shift, to measured depth."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewsplat.depth.mono.maps import Kind
from fewsplat.geometry.arrays import Array

FEWEST_SAMPLES = 20
_MOST_SAMPLES = 2000
_SOFTNESS = 1e-3  # the relative error below which the robust loss is a square
_OUTLIER = 0.1  # and the one beyond which a sample loses its pull
_RECIPROCAL_HANDICAP = 1.1


@dataclass(frozen=True)
class Form:
    """How values relate to depth z: `scale * x + shift` is z or 1 / z, where x is the value or 1 / value."""

    disparity: bool
    reciprocal: bool = False

    def variable(self, values: Array) -> Array:
        """x. Zero is a disparity, that of the sky; in the other forms it stands for "unknown"."""
        if self.disparity and not self.reciprocal:
            return values
        values = np.where(values == 0, np.float32("nan"), values)
        return 1 / values if self.reciprocal else values


_FORMS: dict[Kind, tuple[Form, ...]] = {
    "depth": (Form(False),),
    "disparity": (Form(True),),
    "unknown": (Form(False), Form(True), Form(False, True), Form(True, True)),
}


@dataclass(frozen=True)
class Alignment:
    form: Form
    scale: float  # positive
    shift: float
    error: float  # the mean relative error on the samples, each capped at that of an outlier

    def depth(self, values: Array) -> Array:
        """inf beyond the horizon; NaN where unknown or behind the camera."""
        fitted = self.scale * self.form.variable(values) + self.shift
        if self.form.disparity:
            with np.errstate(divide="ignore", over="ignore"):
                return 1 / np.maximum(fitted, 0)
        return np.where(fitted > 0, fitted, np.float32("nan"))


def align(samples: Sequence[tuple[Array, Array]], kind: Kind) -> list[Alignment | None]:
    """A scale and a shift for each photo's (values, true depths), all in the one form that fits best."""

    def error(fits: list[Alignment | None]) -> float:
        return sum(f.error * _RECIPROCAL_HANDICAP**f.form.reciprocal if f else 2 * _OUTLIER for f in fits)

    return min(([fit_affine(*each, form) for each in samples] for form in _FORMS[kind]), key=error)


def fit_affine(values: Array, depth: Array, form: Form) -> Alignment | None:
    """The robust fit in the map's own domain. None if the samples are few or give no positive scale."""
    x = form.variable(values).astype(np.float64)
    usable = np.isfinite(x) & (depth > 0)
    if usable.sum() < FEWEST_SAMPLES:
        return None
    rng = np.random.default_rng(0)
    chosen = rng.choice(np.flatnonzero(usable), min(usable.sum(), _MOST_SAMPLES), replace=False)
    x, y = x[chosen], depth[chosen].astype(np.float64) ** (-1 if form.disparity else 1)
    middle, spread = np.median(x), np.subtract(*np.quantile(x, [0.95, 0.05]))
    if spread <= 1e-5 * abs(middle):
        return None
    x = (x - middle) / spread
    design = np.stack([x / y, 1 / y], axis=1)  # times (scale, shift), it is 1 plus the relative error

    # Reweighting cannot escape a bad start, so begin at the best of some lines through two samples.
    i, j = rng.integers(len(x), size=(2, 64))
    scales = np.abs(y[i] - y[j]) / np.maximum(np.abs(x[i] - x[j]), 1e-3)
    lines = np.stack([scales, y[i] - scales * x[i]])
    line = lines[:, np.minimum(np.abs(design @ lines - 1), _OUTLIER).sum(axis=0).argmin()]
    for _ in range(20):
        residual = design @ line - 1
        weighted = design.T / (np.hypot(residual, _SOFTNESS) * (1 + (residual / _OUTLIER) ** 2))
        line = np.linalg.lstsq(weighted @ design, weighted.sum(axis=1))[0]
    if line[0] <= 0:
        return None
    error = float(np.minimum(np.abs(design @ line - 1), _OUTLIER).mean())
    return Alignment(form, float(line[0] / spread), float(line[1] - line[0] * middle / spread), error)


def align_points(source: Array, reference: Array, depth: Array) -> tuple[float, Array]:
    """MoRe's scale a and 3D shift b: the least `sum |a source + b - reference|_1 / depth` of (N, 3)."""
    weights = np.broadcast_to(1 / depth[:, None], source.shape).astype(np.float64)
    for _ in range(40):
        middle, target = (np.average(each, axis=0, weights=weights) for each in (source, reference))
        centred = source - middle
        scale = (weights * centred * (reference - target)).sum() / max((weights * centred**2).sum(), 1e-30)
        shift = target - scale * middle
        weights = 1 / depth[:, None] / np.hypot(scale * source + shift - reference, 1e-4 * depth[:, None])
    return float(scale), shift
