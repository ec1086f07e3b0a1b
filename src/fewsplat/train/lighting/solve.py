"""The light that best explains the colours of known surfaces.

Shadows give the sun's direction no gradient, so it is searched for. The rest is least squares.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.lanes import LANES
from fewsplat.raster.inputs import as_column
from fewsplat.scene.lighting.relight import unblended
from fewsplat.scene.lighting.shading import (
    BLACK,
    CLUTTER,
    DIRECTION,
    LEAN,
    NORMAL,
    OPENNESS,
    SKY,
    SUN,
    TINT,
    VALUES,
    VISIBILITY,
    shade,
    to_linear,
)
from fewsplat.scene.lighting.shadows import Shadows
from fewsplat.scene.lighting.sky import HORIZON, Compass, spiral

SAMPLES = 6000  # points that a light is fitted to
CASTERS = 25_000  # Gaussians that cast shadows during a rough search
USUAL_LEAN = 0.3  # upwards: the ground is about half as bright as the sky
MAX_LEAN = 0.9  # under 1, so that no surface gets negative light
FEWEST = 4 * LANES
# Of a sun, over the sky. Were they far apart, a wrong direction would make up for a wrong strength.
_STRENGTHS = np.geomspace(1.02, 9, 16, dtype=np.float32) - 1
SPREAD = 0.25  # the error in log brightness from which a point counts less in a search
_SUNS = 240  # over the whole sphere: 13 degrees apart

Search = tuple[tuple[float, ...], tuple[float, ...]]
"""The steps, in degrees, that are taken with rough shadows, and then with exact ones."""
WIDE: Search = (20, 12, 7), (5, 3)
CLOSE: Search = (), (4, 2, 1)
WHOLE: Search = WIDE[0], (5, 3, 2, 1)


@dataclass(frozen=True, eq=False)
class Samples:
    """Points of known surface, and their colours in one photo: columns without padding."""

    points: Array  # (3, M)
    surface: Array  # (9, M)
    colours: Array  # (3, M) sRGB in 0 to 1

    @classmethod
    def of(cls, image: Array, camera: Camera, pixels: Array, usable: Array) -> Self:
        """From the rasteriser's planes and the photo that they should explain."""
        y, x = np.nonzero(usable & (image[-1, : camera.height, : camera.width] > 0.8))
        chosen = evenly(len(y))
        y, x = y[chosen], x[chosen]
        planes = image[:, y, x]
        points = camera.unproject(np.stack([x, y], axis=1) + 0.5, planes[-2] / planes[-1])
        return cls(as_column(points), unblended(planes), as_column(pixels[y, x] / 255))


def evenly(count: int, most: int = SAMPLES) -> Array:
    """Indices below `count`, in whole vectors."""
    return np.linspace(0, count - 1, min(count, most) // LANES * LANES).astype(int)


def overcast(compass: Compass) -> Array:
    """The light under which a surface looks like its reflectance."""
    light = np.zeros(VALUES)
    light[SKY], light[DIRECTION] = 1, compass.direction(180, 45)
    return light


def suns(compass: Compass) -> Array:
    """The directions that a search starts from."""
    azimuths, elevations = spiral(_SUNS)
    return compass.direction(azimuths[elevations > 0], elevations[elevations > 0])


def sunlight(shadows: Shadows, directions: Array, points: Array, surface: Array) -> Array:
    """(K, M): how much a unit sun in each of K directions casts on each point."""
    normals = surface[NORMAL:OPENNESS]
    facing = np.maximum(directions.astype(np.float32) @ normals, 0) / np.linalg.norm(normals, axis=0).clip(0.01)
    return facing * shadows(directions, points, normals)


def log_shadings(cast: Array, strengths: Array) -> Array:
    """For each strength and, within it, each row of `sunlight`: the log of the light over the sky's."""
    return np.log1p(strengths[:, None, None] * cast).reshape(-1, cast.shape[1])


def log_brightness(linear: Array) -> Array:
    """Of (3, M) colours, with a floor under which a photo shows only noise."""
    grey = linear.mean(axis=0, dtype=np.float32)
    return np.log(grey + 0.03 * grey.mean() + np.float32(1e-5))


def sky_basis(surface: Array, up: Array) -> Array:
    """(2, M) orthonormal rows that span what exposure and a bright zenith do to log brightness.

    A search ignores that part of the error: reflectance could hide it too, and so confirm a wrong sun.
    """
    terms = np.vstack([np.ones_like(surface[:1]), up @ surface[NORMAL:OPENNESS]])
    return np.linalg.qr(terms.T)[0].T.astype(np.float32)


def best_sun(
    samples: Samples, shadows: Shadows, compass: Compass, directions: Array, lean: Array | None = None
) -> Array:
    """The one of (K, 3) directions that leaves the least robust error, each at its best strength.

    Until the sky's `lean` is known it is left free, which hides how high a grazing sun is.
    """
    surface, basis = samples.surface, sky_basis(samples.surface, compass.up)[: 2 if lean is None else 1]
    sky = 1 if lean is None else 1 + lean.astype(np.float32) @ surface[NORMAL:OPENNESS]
    sunless = to_linear(surface[:3]) * surface[OPENNESS] * sky
    wanted = log_brightness(to_linear(samples.colours)) - log_brightness(sunless)
    errors = wanted - log_shadings(sunlight(shadows, directions, samples.points, surface) / sky, _STRENGTHS)
    errors -= errors @ basis.T @ basis
    errors -= errors.clip(-SPREAD, SPREAD) @ basis.T @ basis
    return directions[(np.log1p((errors / SPREAD) ** 2) @ (1.01 - surface[CLUTTER])).argmin() % len(directions)]


def refine_sun(
    samples: Samples,
    shadows: Shadows,
    compass: Compass,
    start: Array,
    steps: tuple[float, ...],
    lean: Array | None = None,
) -> Array:
    """The best direction near `start`: for each step, in degrees, it and four around it are tried."""
    best = start
    for turn, step in enumerate(steps):
        across = np.cross(best, np.eye(3)[np.abs(best).argmin()])
        across /= np.linalg.norm(across)
        angles = np.pi * (np.arange(4) / 2 + turn / 4)[:, None]
        around = best + np.radians(step) * (np.cos(angles) * across + np.sin(angles) * np.cross(best, across))
        around = around[compass.angles(around)[1] > HORIZON]
        tried = np.vstack([best, around / np.linalg.norm(around, axis=1, keepdims=True)])
        best = best_sun(samples, shadows, compass, tried, lean)
    return best


def fit_colours(samples: Samples, light: Array, compass: Compass, final: bool = True) -> Array:
    """The light with all but its sun's direction fitted, by damped Gauss-Newton steps on a robust error.

    Until the reflectance is `final`, the black level stays at 0, the sky leans about as usual, and small errors
    already count less.
    """
    free, light = BLACK.stop if final else BLACK.start, light.copy()
    outlier = 0.25 if final else 0.06
    level = (to_linear(samples.colours).mean(axis=1) + 1e-4) / to_linear(samples.surface[:3]).mean(axis=1).clip(1e-3)
    light[SUN], light[SKY], light[LEAN] = 0.5 * level, 0.7 * level, USUAL_LEAN * compass.up
    light[BLACK], light[TINT], clutter = 0, 0, samples.surface[CLUTTER].clip(0, 1)
    units = np.concatenate([level, level, np.ones(3), np.full(3, 0.3)])[:free]
    # A faint pull to a white, weak sun and an even sky settles what the surfaces leave open.
    pull, rest = np.diag(np.repeat([1e-5, 1e-6, 1e-4 if final else 3e-3, 1e-3], 3)), np.zeros(BLACK.stop)
    pull[SUN, SUN] += 1e-4 * (np.eye(3) - 1 / 3)
    pull, rest[SKY], rest[LEAN] = pull[:free, :free], level, USUAL_LEAN * compass.up
    for _ in range(8):
        drawn = shade(samples.surface, light)
        nudges = light + 0.02 * np.eye(VALUES)[:free] * units[:, None]
        slopes = np.stack([(shade(samples.surface, nudged) - drawn).ravel() / 0.02 for nudged in nudges])
        errors = samples.colours - drawn
        trust = np.tile((1.01 - clutter) / (1 + (errors * errors).mean(axis=0) / outlier**2), 3)
        weighted = slopes * (trust / trust.sum())
        slope = weighted @ errors.ravel() + pull @ ((rest[:free] - light[:free]) / units)
        moving = (light[:free] > 0) | (slope > 0) | (np.arange(free) >= SKY.stop)
        curvature = (weighted @ slopes.T + pull + 2e-5 * np.eye(free))[np.ix_(moving, moving)]
        light[:free][moving] += units[moving] * np.linalg.solve(curvature, slope[moving]).clip(-1, 1)
        constrain(light)
    # Clutter is a guess at a mean, so its mean is matched; only part of the way, since crowds are uneven.
    unseen = 0.005 * len(clutter)
    ratio = (samples.colours @ clutter + unseen) / (shade(samples.surface, light).clip(0) @ clutter + unseen)
    light[TINT] = ratio**1.6 - 1
    return light


def constrain(lights: Any) -> None:
    """Of an array or a tensor of one light or several."""
    colours, tint, lean = lights[..., : SKY.stop], lights[..., TINT], lights[..., LEAN]
    colours[:], tint[:] = colours.clip(0, None), tint.clip(-0.95, None)
    lean /= ((lean * lean).sum(-1)[..., None] ** 0.5 / MAX_LEAN).clip(1, None)


def usual_lean(lights: Array, compass: Compass) -> Array:
    """That of the typical one of (P, 18) lights, straight up. It is the one that goes with their reflectance."""
    return np.median(lights[:, LEAN] @ compass.up) * compass.up


def aim_sun(
    samples: Samples, shadows: tuple[Shadows, Shadows], compass: Compass, start: Array, lean: Array, search: Search
) -> Array:
    """The best direction around `start`, by the rough `shadows` and then the exact ones."""
    near = refine_sun(samples, shadows[0], compass, start, search[0])
    return refine_sun(samples, shadows[1], compass, near, search[1], lean)


def solve_light(samples: Samples, rough: Shadows, shadows: Shadows, compass: Compass, lean: Array) -> Array:
    """With no guess to start from."""
    light = overcast(compass)
    start = best_sun(samples, rough, compass, suns(compass))
    light[DIRECTION] = aim_sun(samples, (rough, shadows), compass, start, lean, WHOLE)
    samples.surface[VISIBILITY] = shadows(light[DIRECTION], samples.points, samples.surface[NORMAL:OPENNESS])
    return fit_colours(samples, light, compass)
