"""Bringing a scene within a format's range, without clipping or wrapping, and saying so."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.scene.gaussians import Gaussians

log = logging.getLogger(__name__)


def grain(g: Gaussians) -> float:
    """The size of a fine Gaussian, which is what positions must be exact to; never a mere point."""
    spread = np.median(np.abs(g.means - np.median(g.means, axis=0).astype(np.float64)).max(axis=1))
    return float(max(np.exp(np.percentile(g.log_scales.max(axis=1), 25)), 1e-4 * spread))


def moved(g: Gaussians, centre: Array, unit: float) -> Gaussians:
    """In the world whose points are `(X - centre) / unit`."""
    means = ((g.means - centre.astype(np.float64)) / unit).astype(np.float32)
    return replace(g, means=means, log_scales=g.log_scales - np.float32(np.log(unit)))


def reframed(path: Path, g: Gaussians, origin: Array, fits: bool) -> tuple[Gaussians, Array, float]:
    """The Gaussians, centred and at an ordinary scale unless they fit. World = unit * X + origin."""
    unit = 1.0
    if not fits:
        centre, unit = np.median(g.means, axis=0), 10.0 ** round(np.log10(grain(g) / 0.01))
        g, origin = moved(g, centre, unit), origin + centre
    if unit != 1 or origin.any():
        log.warning(
            "%s is in a frame of its own: multiply its positions by %g and add %s to reach the world",
            path,
            unit,
            origin.tolist(),
        )
    return g, origin, unit


def pulled_in(path: Path, g: Gaussians, radius: float, largest: float = np.inf) -> Gaussians:
    """Gaussians too far or too large shrink towards the scene's middle, from where they look the same."""
    centre = np.median(g.means, axis=0)
    offsets = g.means - centre
    excess = np.maximum(np.abs(offsets).max(axis=1) / radius, np.exp(g.log_scales.max(axis=1)) / largest)
    if not (count := (excess > 1).sum()):
        return g
    log.warning("%d Gaussians were too far or too large for %s, and were drawn in and shrunk", count, path)
    excess = np.maximum(excess, 1)[:, None]
    means = np.where(excess > 1, centre + offsets / excess, g.means)
    return replace(g, means=means, log_scales=g.log_scales - np.log(excess))
