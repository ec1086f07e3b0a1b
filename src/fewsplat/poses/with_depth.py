"""A start from monocular depth, for photos that matches alone cannot place."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewsplat.depth.mono.maps import MonoMap
from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair
from fewsplat.poses.madpose import Focals, madpose, observed
from fewsplat.poses.model import Model
from fewsplat.poses.pointmaps import PairMap, cameras_from_maps, triangulated_map, weiszfeld_focal
from fewsplat.poses.relative import relative_pose

_CONFIDENCE = 0.1
"""Of a monocular point, beside 1 for a well triangulated one."""


def start_with_depth(
    model: Model, pairs: Mapping[Key, Pair], anchors: Sequence[Array], monos: Mapping[int, MonoMap], seed: int
) -> Model:
    """Monocular maps cover whole photos, so they carry scale between pairs that share no matched point."""
    maps = {}
    for key, pair in pairs.items():
        by_depth = _monocular_map(model, key, pair, anchors, monos, seed) if set(key) <= set(monos) else None
        if by_depth:
            maps[key] = by_depth
        else:
            maps[key] = triangulated_map(relative_pose(model, key, pair, seed), key, pair, anchors)
    return cameras_from_maps(model, maps, anchors, seed, hint=True)


def with_monocular_focals(model: Model, monos: Mapping[int, MonoMap]) -> Model:
    """A network that gives point maps has judged the focal length too, which beats a blind guess."""
    votes: dict[int, list[float]] = {}
    for photo, mono in monos.items():
        if mono.points is not None and not model.from_exif[photo]:
            small = model.guesses[photo].resized(*mono.values.shape[::-1])
            offsets, points = (small.pixel_centres() - (small.cx, small.cy))[::4, ::4], mono.points[::4, ::4]
            if (known := points[..., 2] > 0).any():
                focal = weiszfeld_focal(offsets[known], points[known], np.ones(known.sum()))
                votes.setdefault(model.focal_groups[photo], []).append(focal * model.guesses[photo].width / small.width)
    return model.with_focals(
        [float(np.mean(votes.get(group, focal))) for group, focal in zip(model.focal_groups, model.focals, strict=True)]
    )


def _monocular_map(
    model: Model, key: Key, pair: Pair, anchors: Sequence[Array], monos: Mapping[int, MonoMap], seed: int
) -> PairMap | None:
    shared = model.focal_groups[key[0]] == model.focal_groups[key[1]]
    focals: Focals = "known" if model.from_exif[list(key)].all() else "shared" if shared else "separate"
    found = []
    for disparity in {"depth": [False], "disparity": [True], "unknown": [False, True]}[monos[key[0]].kind]:
        sides = (
            observed(model.camera(i), xy, monos[i].values, disparity) for i, xy in zip(key, pair.positions, strict=True)
        )
        if solved := madpose(next(sides), next(sides), focals, seed):
            found.append((*solved, disparity))
    if not found:
        return None
    pose, _, disparity = min(found, key=lambda each: each[1])
    first, second = (
        pose.points(side, observed(model.camera(i), anchors[i], monos[i].values, disparity))
        for side, i in enumerate(key)
    )
    points = np.concatenate([first, (second - pose.translation) @ pose.rotation])
    known = points[:, 2] > 0
    return PairMap(np.where(known[:, None], points, 1), _CONFIDENCE * known)
