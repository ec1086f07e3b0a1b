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

SAME = 0.03  # a point within this share of a photo's depth is the surface that the photo sees
EXACT = 0.008  # and within this, it is not a copy just behind that surface, which would be in its shadow
BRIGHT = 0.7  # the reflectance that 2% of the scene exceeds; light and reflectance could trade any factor
_ROUNDS = (), (10, 6), (), (6, 3, 2), ()  # the steps of each round's search for the sun, in degrees
_THRIFT = 0.3  # a sun that all photos share explains nothing, so of equal answers the overcast one wins
_STARTS, _SWEEPS = 10, 5
_FAITH = 1.0  # in a shadow map: a photo must speak against it by this many times its noise
_NOISE = 0.12  # in log brightness, at least
_FAR = 0.8  # an error in log brightness beyond this is a passer-by, or a wrong surface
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
        some = some[often >= min(3, np.median(often))]
        some = some[solve.evenly(len(some))]
        points, surface = as_column(points[:, some].T), as_column(surface[:, some].T)
        lights, compass = np.tile(solve.overcast(self._compass), (len(self._photos), 1)), self._compass
        lights[:, SKY] = np.exp(2.2 * log_gains)
        if len(some) < solve.FEWEST:
            return lights
        (colours, detail), tried = self.colours(points, EXACT), solve.suns(compass)
        cast = solve.sunlight(shadows, tried, points, surface)
        chosen, strengths, levels = first_suns(colours, detail > 0, surface, cast, compass.up)
        lights[:, DIRECTION], lights[:, SKY], lights[:, SUN] = (
            tried[chosen],
            levels,
            levels * strengths[:, None],
        )
        visibility = np.stack(
            [shadows(light[DIRECTION], points, surface[NORMAL:OPENNESS]) for light in lights]
        )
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


def first_suns(
    colours: Array, seen: Array, surface: Array, cast: Array, up: Array
) -> tuple[Array, Array, Array]:
    """For each photo: a row of `cast`, its sun's strength over its sky's, and (3,) its sky's colour.

    In logarithms, a point's brightness is its own term plus the photo's plus the shading, so every sun can be
    tried at once by a matrix product. Each photo in turn takes the sun that agrees best with the others. That
    cannot remove what all the photos have in common, so it is started from several common suns.
    """
    shading, often, photos = (
        solve.log_shadings(cast),
        seen.sum(axis=0),
        np.flatnonzero(seen.sum(axis=1) >= solve.FEWEST),
    )
    grey, bases = np.zeros(seen.shape, np.float32), np.zeros((len(seen), 2, seen.shape[1]), np.float32)
    for photo in photos:
        grey[photo, seen[photo]] = solve.log_brightness(colours[photo][:, seen[photo]])
        bases[photo][:, seen[photo]] = solve.sky_basis(surface[:, seen[photo]], up)
    squares = seen.astype(np.float32) @ (shading * shading).T - np.sum((bases @ shading.T) ** 2, axis=1)

    def settle(start: int) -> tuple[float, Array, Array]:
        chosen, own = np.full(len(grey), start), seen * (grey - shading[start])
        own -= seen * (own.sum(axis=1) / seen.sum(axis=1).clip(1)).astype(np.float32)[:, None]
        for _ in range(_SWEEPS):
            cost = 0.0
            for photo in photos:
                others, basis = (
                    (own.sum(axis=0) - own[photo]) / np.maximum(often - 1, 1, dtype=np.float32),
                    bases[photo],
                )
                errors = _without(basis, seen[photo] * (grey[photo] - others - shading[chosen[photo]]))
                wanted = _without(
                    basis, seen[photo] * (errors.clip(-_FAR, _FAR) * (often > 1) + shading[chosen[photo]])
                )
                chosen[photo] = np.argmin(squares[photo] - 2 * shading @ wanted)
                errors = _without(basis, seen[photo] * (grey[photo] - others - shading[chosen[photo]]))
                own[photo] = seen[photo] * (others + errors.clip(-2 * _FAR, 2 * _FAR))
                cost += np.log1p((errors / solve.SPREAD) ** 2).sum() + _THRIFT * squares[photo, chosen[photo]]
        return cost, chosen, own.sum(axis=0) / often.clip(1)

    # Suns behind the scene light nothing that the photos see, and make poor starts.
    bright = np.flatnonzero(cast.mean(axis=1) >= np.quantile(cast.mean(axis=1), 0.6))
    starts = [0, *(len(cast) * (len(solve.STRENGTHS) - 2) + bright[:: len(bright) // _STARTS + 1])]
    _, chosen, own = min(map(settle, starts), key=lambda found: found[0])
    sums = np.einsum("pcm,pm->pc", colours, seen), np.sum(seen * np.exp(own + shading[chosen]), axis=1)
    levels = (sums[0] + 1e-3) / (sums[1][:, None] + 1e-2)
    # Light and reflectance could trade any tint too: the typical light is taken to be white.
    balance = np.median(levels / levels.mean(axis=1, keepdims=True), axis=0)
    return chosen % len(cast), solve.STRENGTHS[chosen // len(cast)], levels / balance


def _without(basis: Array, values: Array) -> Array:
    return values - basis @ values @ basis


def separate(
    colours: Array, weights: Array, surface: Array, visibility: Array, lights: Array
) -> tuple[Array, Array]:
    """(3, M) linear reflectance, and (P, M) visibility: the shadow maps', unless a photo shows otherwise.

    Shadow maps lack whatever no photo saw. Believing them would put those shadows in the reflectance.
    """
    sun, sky = np.stack([shadings(surface, light) for light in lights], axis=1) + np.float32(1e-4)
    odds, shown = _FAITH * (2 * visibility - 1), visibility
    dark, lit = (np.log(colours.sum(axis=1) + 1e-3) - np.log(part.sum(axis=1)) for part in (sky, sun + sky))
    for _ in range(2):
        own = np.log(_consensus(colours / (shown[:, None] * sun + sky), weights).sum(axis=0) + 1e-3)
        errors = np.abs(dark + visibility * (lit - dark) - own)
        noise = [
            max(_NOISE, 1.5 * np.median(e[w > 0])) if w.any() else 1
            for e, w in zip(errors, weights, strict=True)
        ]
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
