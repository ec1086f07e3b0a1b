"""A depth sensor's readings at the anchors: a start that carries scale, and hints for adjustment."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.epipolar import homogeneous
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair
from fewsplat.matching.picture import Picture
from fewsplat.poses.model import Model
from fewsplat.poses.pointmaps import PairMap
from fewsplat.poses.resect import LEAST_POINTS, resect
from fewsplat.poses.tracks import Sight, Tracks

_NOISE = 0.02
"""A reading's relative error."""
_REACH = 0.05
"""How far from an anchor a reading still counts, as a share of the long side."""


def at_anchors(depth: Array, picture: Picture) -> Array:
    """(2, N) the inverse of the reading nearest to each anchor, or 0, and its relative error."""
    gaps, labels = cv2.distanceTransformWithLabels(
        (depth <= 0).astype(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    values = np.zeros(labels.max() + 1)
    values[labels[depth > 0].astype(int)] = 1 / depth[depth > 0]
    x, y = (np.nan_to_num(picture.anchors) * depth.shape[::-1] / picture.grey.shape[::-1]).astype(int).T
    gaps = gaps[y, x] / max(depth.shape)
    known = (gaps < _REACH) & ~np.isnan(picture.anchors[:, 0])
    # On a slanted surface, depth changes by about the angle between the two rays.
    return np.stack([values[labels[y, x]] * known, _NOISE + np.minimum(gaps, _REACH)])


def in_metres(model: Model, tracks: Tracks) -> Model:
    """At the scale of its readings, which become its hints. `tracks` must lie among the placed photos."""
    read = tracks.read(model)
    if np.count_nonzero(read) < LEAST_POINTS:
        return model
    metres = np.median(np.abs(Sight(model, tracks).triangulate()[read > 0]) / read[read > 0])
    scaled = model.scaled(metres or 1.0)
    return replace(scaled, hints=scaled.hints | model.readings)


def sensor_map(model: Model, key: Key, pair: Pair, anchors: Sequence[Array], seed: int) -> PairMap | None:
    """Both photos' readings, joined by PnP. None if too few of the matches were measured."""
    if not set(key) <= set(model.readings):
        return None
    (first, known), (second, also) = (_points(model, photo, anchors[photo]) for photo in key)
    measured = known[pair.forward.anchors]
    found = resect(model.camera(key[1]), pair.forward.ends[measured], first[pair.forward.anchors[measured]], seed)
    if not found:
        return None
    pose = found[0].cam_from_world
    points = np.concatenate([first, (second - pose[:3, 3]) @ pose[:3, :3]])
    usable = np.r_[known, also] & (points[:, 2] > 0)
    return PairMap(np.where(usable[:, None], points, 1), usable.astype(float))


def _points(model: Model, photo: int, anchors: Array) -> tuple[Array, Array]:
    nearness = model.readings[photo][0]
    rays = homogeneous(model.rays(photo, np.nan_to_num(anchors)))
    return rays / np.where(nearness > 0, nearness, 1)[:, None], nearness > 0
