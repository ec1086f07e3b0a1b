"""A first split into reflectance and lights, from the colours that each Gaussian has in each photo."""

from collections.abc import Sequence

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import sightings
from fewsplat.raster.inputs import as_column
from fewsplat.runtime.progress import track
from fewsplat.scene.lighting.shading import (
    DIRECTION,
    LEAN,
    NORMAL,
    OPENNESS,
    SKY,
    SUN,
    VISIBILITY,
    shadings,
    to_linear,
    to_srgb,
)
from fewsplat.scene.lighting.shadows import Shadows
from fewsplat.scene.lighting.sky import Compass
from fewsplat.train.lighting import solve
from fewsplat.train.lighting.first_suns import first_suns

SAME = 0.03  # a point within this share of a photo's depth is the surface that the photo sees
EXACT = 0.008  # and within this, it is not a copy just behind that surface, which would be in its shadow
BRIGHT = 0.7  # the reflectance that 2% of the scene exceeds; light and reflectance could trade any factor
_ROUNDS = (), (10, 6), (), (6, 3, 2), ()  # the steps of each round's search for the sun, in degrees
_FAITH = 1.0  # in a shadow map: a photo must speak against it by this many times its noise
_NOISE = 0.12  # in log brightness, at least
_LINEAR = to_linear(np.arange(256) / 255).astype(np.float32)


class Survey:
    """Reads the photos at points, where their `depths` show that nothing is in front. Sky has no depth."""

    def __init__(self, photos: Sequence[Photo], depths: Sequence[Array], compass: Compass) -> None:
        self._photos, self._depths, self._compass = photos, depths, compass

    def colours(self, points: Array, same: float = SAME) -> tuple[Array, Array]:
        """(P, 3, M) linear colours of (3, M) points; and (P, M) pixels per unit there, or 0 where unseen."""
        colours = np.zeros((len(self._photos), *points.shape), np.float32)
        detail = np.zeros_like(colours[:, 0])
        for index, (photo, depth) in enumerate(zip(self._photos, self._depths, strict=True)):
            inside, at, z = sightings(photo.camera, points.T)
            colours[index][:, inside] = _LINEAR[photo.pixels[at]].T
            detail[index, inside] = (np.abs(depth[at] - z) < same * z) * photo.camera.fx / z
        return colours, detail

    def lights(self, points: Array, surface: Array, shadows: Shadows, log_gains: Array) -> Array:
        """(P, 18) lights, by fitting them and the reflectance of a sample of the points in turn."""
        some = solve.evenly(points.shape[1], 8 * solve.SAMPLES)
        often = np.count_nonzero(self.colours(points[:, some], EXACT)[1], axis=0)
        some = some[often >= min(3, np.median(often) if len(often) else 0)]
        some = some[solve.evenly(len(some))]
        points, surface = as_column(points[:, some].T), as_column(surface[:, some].T)
        lights, compass = np.tile(solve.overcast(self._compass), (len(self._photos), 1)), self._compass
        lights[:, SKY] = np.exp(2.2 * log_gains)
        if len(some) < solve.FEWEST:
            return lights
        (colours, detail), tried = self.colours(points, EXACT), solve.suns(compass)
        cast = solve.sunlight(shadows, tried, points, surface)
        chosen, strengths, levels = first_suns(colours, detail > 0, surface, cast, compass.up)
        # Fitting in turn hardly moves light from all the skies to the ground's reflectance, so the start matters.
        lights[:, DIRECTION], lights[:, LEAN] = tried[chosen], solve.USUAL_LEAN * compass.up
        lights[:, SKY], lights[:, SUN] = levels, levels * strengths[:, None]
        visibility = shadows(lights[:, DIRECTION], points, surface[NORMAL:OPENNESS])
        for steps in track(_ROUNDS, "Finding suns", len(_ROUNDS)):
            reflectance, shown = separate(colours, detail > 0, surface, visibility, lights)
            factor = BRIGHT / max(float(np.quantile(reflectance.max(axis=0), 0.98)), 1e-6)
            surface[:3] = to_srgb(factor * reflectance)
            lights[:, : SKY.stop] /= factor
            for index, light in enumerate(lights):
                seen = np.flatnonzero(detail[index])
                seen = seen[solve.evenly(len(seen), solve.SAMPLES)]
                if len(seen) < solve.FEWEST:
                    continue
                surface[VISIBILITY] = shown[index]
                parts = points, surface, to_srgb(colours[index])
                samples = solve.Samples(*(as_column(part[:, seen].T) for part in parts))
                if steps:
                    light[DIRECTION] = solve.refine_sun(samples, shadows, compass, light[DIRECTION], steps)
                    visibility[index] = shadows(light[DIRECTION], points, surface[NORMAL:OPENNESS])
                light[:] = solve.fit_colours(samples, light, compass, final=False)
        return lights


def separate(colours: Array, weights: Array, surface: Array, visibility: Array, lights: Array) -> tuple[Array, Array]:
    """(3, M) linear reflectance, and (P, M) visibility: the shadow maps', unless a photo shows otherwise.

    Shadow maps lack whatever no photo saw. Believing them would put those shadows in the reflectance.
    """
    sun, sky = np.stack([shadings(surface, light) for light in lights], axis=1) + np.float32(1e-4)
    odds, shown = _FAITH * (2 * visibility - 1), visibility
    dark, lit = (np.log(colours.sum(axis=1) + 1e-3) - np.log(part.sum(axis=1)) for part in (sky, sun + sky))
    for _ in range(2):
        own = np.log(_consensus(colours / (shown[:, None] * sun + sky), weights).sum(axis=0) + 1e-3)
        errors = np.abs(dark + visibility * (lit - dark) - own)
        noise = [max(_NOISE, 1.5 * np.median(e[w > 0])) if w.any() else 1 for e, w in zip(errors, weights, strict=True)]
        evidence = (np.abs(dark - own) - np.abs(lit - own)) / np.array(noise, np.float32)[:, None]
        shown = np.where(weights > 0, 0.5 + 0.5 * np.tanh(odds + evidence), visibility)
    return _consensus(colours / (shown[:, None] * sun + sky), weights), shown


def _consensus(ratios: Array, weights: Array) -> Array:
    """The mean of (P, 3, M) values over the photos near the median, so that passers-by drop out."""
    brightness = ratios.sum(axis=1)
    order = np.argsort(brightness, axis=0)
    votes = np.take_along_axis(np.sqrt(weights, dtype=np.float32), order, axis=0).cumsum(axis=0)
    middle = np.take_along_axis(order, (votes >= 0.5 * votes[-1]).argmax(axis=0)[None], axis=0)
    median = np.take_along_axis(ratios, middle[:, None], axis=0)
    apart = np.abs(ratios - median).sum(axis=1) / (median.sum(axis=1) + 0.02)
    weights = weights * np.exp(-(np.minimum(apart / 0.4, 6) ** 2))
    return np.einsum("pm,pcm->cm", weights, ratios) / np.maximum(weights.sum(axis=0), 1e-20)
