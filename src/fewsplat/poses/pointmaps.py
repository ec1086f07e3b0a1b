"""Cameras from pair point maps, as in InstantSplat: Weiszfeld focals, global alignment, then PnP.

A map holds a point for each anchor of a photo. Any source will do that puts two photos' points in one frame.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair
from fewsplat.poses.model import CENTRE, Model
from fewsplat.poses.resect import LEAST_POINTS, resect
from fewsplat.poses.rigid import similarity
from fewsplat.poses.tracks import Sight, tracks_of

_AGREES = 0.1
"""The largest gap between two maps' points that counts as agreement, as a share of their depth."""
_ROUNDS = 5
_HINT_SPREAD = 0.1
_FULL_PARALLAX = np.radians(10)


@dataclass(frozen=True, eq=False)
class PairMap:
    """The first photo's anchors, then the second's."""

    points: Array  # (N, 3) in the first camera's axes, of any scale
    confidence: Array  # (N,) from 0, for no point, to 1


def triangulated_map(model: Model, key: Key, pair: Pair, anchors: Sequence[Array]) -> PairMap:
    """From a model that has the first photo at the origin. Confidence grows with parallax."""
    tracks = tracks_of({key: pair})
    sight, count = Sight(model, tracks), len(anchors[key[0]])
    nearness = sight.triangulate()
    rows = tracks.anchors + count * (tracks.sources == key[1])
    points, confidence = np.ones((count + len(anchors[key[1]]), 3)), np.zeros(count + len(anchors[key[1]]))
    points[rows] = sight.points(nearness)
    confidence[rows] = np.minimum(1, sight.parallax(nearness) / _FULL_PARALLAX) * (sight.errors(nearness) < 4)
    return PairMap(points, confidence * (points[:, 2] > 0))


def weiszfeld_focal(offsets: Array, points: Array, confidence: Array) -> float:
    """The focal length that projects points (N, 3) closest to `offsets` from the principal point, in L1."""
    plane, weights = points[:, :2] / points[:, 2:], confidence
    for _ in range(30):
        focal = weights @ (plane * offsets).sum(axis=1) / (weights @ (plane**2).sum(axis=1))
        weights = confidence / np.maximum(np.linalg.norm(offsets - focal * plane, axis=1), 1e-8)
    return float(focal)


def averaged_focals(model: Model, maps: Mapping[Key, PairMap], anchors: Sequence[Array]) -> Model:
    """One focal length for each physical camera; one that leads no pair keeps what it had."""
    votes: dict[object, list[tuple[float, float]]] = {}
    for (photo, _), each in maps.items():
        if len(rows := np.flatnonzero(each.confidence[: len(anchors[photo])])):
            offsets = anchors[photo][rows] - model.lenses[photo, CENTRE:]
            focal = weiszfeld_focal(offsets, each.points[rows], each.confidence[rows])
            votes.setdefault(model.focal_groups[photo], []).append((focal, each.confidence[rows].sum()))
    means = {device: np.average(np.array(v)[:, 0], weights=np.array(v)[:, 1]) for device, v in votes.items()}
    return model.with_focals([means.get(d, focal) for d, focal in zip(model.focal_groups, model.focals, strict=True)])


def align(maps: Mapping[Key, PairMap], counts: Sequence[int]) -> list[tuple[Array, Array]]:
    """Each photo's world points and their weights, from one similarity for each pair.

    Pairs join in order of confidence wherever they agree with the points so far. Reweighted least squares
    then lowers the confidence-weighted sum of distances, taken relative to depth.
    """
    starts = np.cumsum([0, *counts])
    pieces = {}
    for (i, j), each in sorted(maps.items(), key=lambda item: -item[1].confidence.sum()):
        known = each.confidence > 0
        rows = np.r_[starts[i] : starts[i + 1], starts[j] : starts[j + 1]][known]
        pieces[i, j] = rows, each.points[known], each.confidence[known]
    sums, totals = np.zeros((starts[-1], 3)), np.zeros(starts[-1])
    joined: dict[Key, tuple[Array, Array]] = {}  # each pair's share of the sums and of the totals

    def join(key: Key) -> bool:
        rows, points, confidence = pieces[key]
        if key in joined:
            sums[rows], totals[rows] = sums[rows] - joined[key][0], totals[rows] - joined[key][1]
        weights, shared = confidence**2 / points[:, 2] ** 2, totals[rows] > 1e-9 * totals.max()
        if shared.sum() >= LEAST_POINTS:
            world = sums[rows[shared]] / totals[rows[shared], None]
            scale, rotation, translation, gaps = _register(points[shared], world, confidence[shared])
            if key not in joined and np.median(gaps) > _AGREES:
                return False
            points, weights = scale * points @ rotation.T + translation, weights / scale**2
            weights[shared] /= np.maximum(gaps / 0.01, 1)
            joined[key] = weights[:, None] * points, weights
        elif not joined:
            joined[key] = weights[:, None] * points, weights
        if key in joined:
            sums[rows], totals[rows] = sums[rows] + joined[key][0], totals[rows] + joined[key][1]
        return key in joined

    waiting, reached = list(pieces), set(next(iter(pieces)))
    while key := next((key for key in waiting if reached.intersection(key)), None):
        waiting.remove(key)
        reached.update(key if join(key) else ())
    for key in list(joined) * _ROUNDS:
        join(key)
    world = sums / np.maximum(totals, 1e-300)[:, None]
    return [(world[a:b], totals[a:b]) for a, b in pairwise(starts)]


def _register(points: Array, world: Array, confidence: Array) -> tuple[Array, Array, Array, Array]:
    """A robust similarity, and the gaps that it leaves as shares of depth."""
    spans = np.linalg.norm(world - np.median(world, axis=0), axis=1)
    weights = base = confidence / np.maximum(points[:, 2], np.median(points[:, 2])) ** 2
    weights = base * (spans <= 3 * np.median(spans))
    for _ in range(4):
        scale, rotation, translation = similarity(points, world, weights)
        gaps = np.linalg.norm(scale * points @ rotation.T + translation - world, axis=1) / (
            scale * points[:, 2] + 1e-30
        )
        weights = base / (gaps**2 + np.median(gaps) ** 2 + 1e-12)
    return scale, rotation, translation, gaps


def cameras_from_maps(
    model: Model, maps: Mapping[Key, PairMap], anchors: Sequence[Array], seed: int, hint: bool = False
) -> Model:
    """`anchors` are each photo's pixel positions (N, 2). Photos that no map reaches stay unplaced.

    With `hint`, the aligned depths stay with the model, for bundle adjustment to lean on.
    """
    model, poses, hints = averaged_focals(model, maps, anchors), {}, {}
    for photo, (points, weights) in enumerate(align(maps, [len(each) for each in anchors])):
        if found := resect(model.camera(photo), anchors[photo][weights > 0].astype(float), points[weights > 0], seed):
            poses[photo] = found[0].cam_from_world
            depths = found[0].project(points)[1]
            nearness = 1 / np.where((weights > 0) & (depths > 0), depths, np.inf)
            hints[photo] = np.stack([nearness, np.full_like(nearness, _HINT_SPREAD)])
    return replace(model, poses=poses, hints=hints if hint else {})
