"""From a rough start to a finished model: adjust, drop what does not fit, and add photos by PnP."""

from dataclasses import replace

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.poses.bundle import adjust
from fewsplat.poses.doubt import doubts
from fewsplat.poses.fit import FITS, LEAST_SUPPORT, Fit, unadjusted
from fewsplat.poses.model import CENTRE, LOG_FOCAL, PARTS, Model
from fewsplat.poses.optics import with_best_slack
from fewsplat.poses.resect import ZOOMS, resect
from fewsplat.poses.tracks import Tracks
from fewsplat.poses.with_sensor import in_metres
from fewsplat.runtime.kept import once

ROUGH = 120, 15_000
_FINE = 600, 50_000
"""The most sightings adjusted: for each link, and in all."""


def grown(model: Model, tracks: Tracks, seed: int) -> Fit | None:
    """None if no two photos hold together."""
    fit = _settled(model, tracks)
    refused: set[int] = set()
    while fit and (larger := _extended(fit, refused, seed)):
        if (after := _settled(larger, tracks)) and len(after.model.poses) > len(fit.model.poses):
            fit = after
        else:
            refused |= set(larger.poses) - set(fit.model.poses)
    return fit and _polished(fit, ROUGH)


def finished(fit: Fit) -> Fit:
    return _polished(fit, _FINE)


def _polished(fit: Fit, budget: tuple[int, int]) -> Fit:
    """Adjusted under the lens freedom that suits it."""

    def adjusted() -> tuple[Model, Array]:
        state = with_best_slack(adjust(fit.model, plausible(fit, budget), 15))
        return state.model, doubts(state)

    model, doubt = once(adjusted, *PARTS)
    return Fit(model, fit.tracks, doubt)


def plausible(fit: Fit, budget: tuple[int, int]) -> Tracks:
    """Some of the sightings that are not plainly wrong."""
    return _some(fit.sight.tracks[fit.errors < 3 * FITS], budget)


def _some(tracks: Tracks, budget: tuple[int, int]) -> Tracks:
    return tracks.thinned(max(30, min(budget[0], budget[1] // len(tracks.links))))


def _settled(model: Model, tracks: Tracks) -> Fit | None:
    """Adjusted, and cut down to the largest group of photos that explained matches hold together."""
    if len(among := tracks.among(model)) < LEAST_SUPPORT:
        return None
    some = _some(among, ROUGH)
    fit = unadjusted(once(lambda: adjust(in_metres(model, some), some, 25).model, *PARTS), tracks)
    if len(held := fit.largest_group()) < 2:
        return None
    return fit if len(held) == len(model.poses) else unadjusted(fit.model.only(held), tracks)


def _extended(fit: Fit, refused: set[int], seed: int) -> Model | None:
    """With every photo that sees enough known points; None if there is none."""
    model = replace(fit.model, lenses=fit.model.lenses.copy(), poses=dict(fit.model.poses))
    for photo in sorted(set(range(len(model.lenses))) - set(model.poses) - refused):
        twins = [other for other in fit.model.poses if model.focal_groups[other] == model.focal_groups[photo]]
        if twins:
            model.lenses[photo, :CENTRE] = model.lenses[twins[0], :CENTRE]
        camera, (positions, points) = model.camera(photo), fit.seen_by(photo)
        positions = model.rays(photo, positions) * camera.fx + (camera.cx, camera.cy)
        if found := resect(camera, positions, points, seed, zooms=(1.0,) if twins else ZOOMS):
            model.poses[photo], model.lenses[photo, LOG_FOCAL] = found[0].cam_from_world, np.log(found[0].fx)
    return model if len(model.poses) > len(fit.model.poses) else None
