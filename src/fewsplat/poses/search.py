"""The best model of a set of pairs: one start if it convinces, and several if it does not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair
from fewsplat.poses.fit import Fit
from fewsplat.poses.grow import grown
from fewsplat.poses.model import PARTS, Model
from fewsplat.poses.optics import ZOOMED, charge
from fewsplat.poses.pointmaps import cameras_from_maps, triangulated_map
from fewsplat.poses.relative import plane_poses, relative_pose, self_calibrated
from fewsplat.poses.tracks import tracks_of
from fewsplat.poses.twins import DIFFERENT_DEGREES, twins
from fewsplat.poses.with_sensor import sensor_map
from fewsplat.runtime.kept import once

RIVAL = 0.96
"""The share of the best fit's score with which another casts doubt on it."""
_EFFORT = 120
"""Starts times pairs: the most spent on one search, past its first three starts."""


def search(
    blank: Model, pairs: Mapping[Key, Pair], anchors: Sequence[Array], seed: int, first: Sequence[Model]
) -> list[Fit]:
    """The fits found, best first. `blank` holds the guessed lenses; the starts in `first` are all tried."""
    tracks = tracks_of(pairs)
    fits: list[Fit] = []
    starts = chain(first, islice(_starts(blank, pairs, anchors, seed, fits), max(3, _EFFORT // len(pairs))))
    for number, start in enumerate(starts, 1):
        if fit := grown(start, tracks, seed):
            fits.append(fit)
            fits.sort(key=merit, reverse=True)
            if number >= len(first) and _convinces(fits, pairs):
                break
    return _challenged(fits, pairs, seed) if fits else fits


def _challenged(fits: list[Fit], pairs: Mapping[Key, Pair], seed: int) -> list[Fit]:
    """With the best fit's twins that do about as well. One that does better is challenged in its turn."""
    best, starts = fits[0], twins(fits[0], pairs, seed)
    for _ in range(max(6, _EFFORT // len(pairs))):
        if not (twin := next(starts, None)):
            break
        start, side = twin
        fit = grown(start, best.tracks, seed)
        # Judged where they differ: among many photos, any twin has almost all of the best's score.
        if not fit or (fit.score_across(side) < RIVAL * best.score_across(side) and merit(fit) < merit(best)):
            continue
        better = merit(fit) > 1.01 * merit(best)
        if better or best.turned_from(fit).max() > DIFFERENT_DEGREES:
            fits = sorted([*fits, fit], key=merit, reverse=True)
        if better:
            best, starts = fit, twins(fit, pairs, seed)
    return fits


def merit(fit: Fit) -> float:
    return fit.score * (1 - charge(fit.model) / 4) * (1 - fit.misread.mean() / 4)


def explained(fit: Fit, pairs: Mapping[Key, Pair]) -> Array:
    """(V,) the share of each photo's matches that fit the model, among those that fit their own pair."""
    offered = np.zeros(len(fit.support))
    for key, pair in pairs.items():
        offered[list(key)] += pair.strength
    return fit.support.sum(axis=1) / np.maximum(offered, 1)


def _convinces(fits: Sequence[Fit], pairs: Mapping[Key, Pair]) -> bool:
    """Whether the best explains the matches, and each photo sees enough depth to rule out a second answer."""
    deep = np.zeros(len(fits[0].support))
    for key, pair in pairs.items():
        deep[list(key)] += pair.homography[1] + 1
    confirmed = sum(merit(fit) > 0.99 * merit(fits[0]) for fit in fits) > 1
    if not confirmed and len(set(fits[0].model.focal_groups[~fits[0].model.from_exif])) > 1:
        return False  # several unknown focal lengths give false minima that fit almost as well
    least_share, most_doubt = (0.7, 1.2) if confirmed else (0.85, 0.8)
    sound = (explained(fits[0], pairs) > least_share) & (deep > 150) & (fits[0].doubt < most_doubt)
    return bool(sound[deep > 0].all())


def _starts(
    blank: Model, pairs: Mapping[Key, Pair], anchors: Sequence[Array], seed: int, fits: Sequence[Fit]
) -> Iterator[Model]:
    """`fits` is the caller's list, which grows between starts."""

    def from_maps(model: Model) -> Model:
        return once(lambda: placed_by_maps(model), *PARTS)

    def placed_by_maps(model: Model) -> Model:
        maps = {
            key: sensor_map(model, key, pair, anchors, seed)
            or triangulated_map(relative_pose(model, key, pair, seed), key, pair, anchors)
            for key, pair in pairs.items()
        }
        return cameras_from_maps(model, maps, anchors, seed)

    yield from_maps(self_calibrated(blank, pairs))
    if len(set(blank.devices)) < len(blank.devices):
        yield from_maps(self_calibrated(replace(blank, slack=ZOOMED), pairs))
    for zoom in (1.0, 2.0, 0.6):
        yield from_maps(blank.with_focals(blank.focals * zoom))
    # One false pair can spoil every start above; growing from a single pair does not depend on it.
    for key in sorted(pairs, key=lambda key: -pairs[key].strength)[:3]:
        yield relative_pose(blank, key, pairs[key], seed)
        if pairs[key].homography[1] < 0.5 * pairs[key].strength:
            yield from plane_poses(blank, key, pairs[key])
    if fits:
        yield from_maps(replace(fits[0].model, poses={}))
    if fits and len(placed := set(fits[0].model.poses)) > 2:
        yield fits[0].model.only(placed - {min(placed, key=explained(fits[0], pairs).__getitem__)})
