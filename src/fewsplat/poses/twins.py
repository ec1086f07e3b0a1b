"""Two photos of a mostly flat scene fit two poses, tens of degrees apart, almost equally well.

Only points that a third photo sees too rule one of them out, so each tie that lacks those is tried both ways.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key, groups
from fewsplat.matching.pair import Pair
from fewsplat.poses.fit import LEAST_SUPPORT, Fit, unadjusted
from fewsplat.poses.model import Model
from fewsplat.poses.relative import plane_poses, relative_pose
from fewsplat.poses.rigid import degrees_between
from fewsplat.poses.tracks import tracks_of

_PROOF = 200
"""The fewest matches of a pair that a third photo must confirm."""
DIFFERENT_DEGREES = 5.0


def twins(fit: Fit, pairs: Mapping[Key, Pair], seed: int) -> Iterator[tuple[Model, Array]]:
    """Starts with some photos moved to another pose across an unproven tie, and (V,) which those are."""
    count, confirmed = len(fit.support), fit.confirmed
    tree: list[Key] = []
    for key in sorted(pairs, key=lambda key: (confirmed[key] < _PROOF, -fit.support[key])):
        if fit.support[key] >= LEAST_SUPPORT and key[1] not in _with(key[0], count, tree):
            tree.append(key)
    for key in (key for key in tree if confirmed[key] < _PROOF):
        side, tracks = (_with(key[1], count, [other for other in tree if other != key]), tracks_of({key: pairs[key]}))
        now = unadjusted(fit.model.only(key), tracks.thinned(100))
        turns = [_step(now.model, key)[:3, :3]]
        for model in (relative_pose(fit.model, key, pairs[key], seed), *plane_poses(fit.model, key, pairs[key])):
            other, turn = unadjusted(model, now.tracks), _step(model, key)[:3, :3]
            fresh = all(degrees_between(turn, each) > DIFFERENT_DEGREES for each in turns)
            if fresh and other.support[key] > now.support[key] / 4:
                turns.append(turn)
                yield _rejoined(fit.model, side, key, now, other), np.isin(np.arange(count), side)


def _with(photo: int, count: int, keys: list[Key]) -> list[int]:
    return next(group for group in groups(count, keys) if photo in group)


def _step(model: Model, key: Key) -> Array:
    return model.poses[key[1]] @ np.linalg.inv(model.poses[key[0]])


def _rejoined(model: Model, side: list[int], key: Key, now: Fit, other: Fit) -> Model:
    """With `side` moved as one to the pair's other pose, at a scale that keeps both photos' depths."""
    first, second = (_nearness(other, photo) / _nearness(now, photo) for photo in key)
    moved = model.scaled(first / second)
    shift = np.linalg.inv(moved.poses[key[1]]) @ _step(other.model.scaled(first), key) @ model.poses[key[0]]
    poses = {photo: moved.poses[photo] @ shift for photo in side}
    hints = {photo: each for photo, each in moved.hints.items() if photo in side}
    return replace(model, poses=model.poses | poses, hints=model.hints | hints)


def _nearness(fit: Fit, photo: int) -> float:
    own = fit.sight.tracks.sources == photo
    return float(np.median(np.abs(fit.nearness[own] if own.any() else fit.nearness))) or 1.0
