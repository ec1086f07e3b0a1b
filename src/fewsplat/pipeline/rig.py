"""Cameras for a recording that came without.

One picture from each camera gives a first rig, by which the clocks are set. Matches pooled over instants then give
the final one: what moves fills the space in front of the walls, and that fixes the focal lengths and the baselines.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from fewsplat.capture.calibrate import with_camera
from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Capture, Distortion, Photo
from fewsplat.capture.rig.recording import Recording
from fewsplat.capture.rig.sync import synchronised
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.matching.epipolar import sampson
from fewsplat.matching.graph import Graph, find_features, in_parallel
from fewsplat.matching.pair import Pair, Sightings, fundamental, match_pair
from fewsplat.matching.picture import SIZE, Picture, picture
from fewsplat.poses.fit import unadjusted
from fewsplat.poses.grow import finished
from fewsplat.poses.model import RADIAL, unplaced
from fewsplat.poses.search import search
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.solve import solve_cameras
from fewsplat.poses.upright import upright
from fewsplat.poses.verdict import unknown
from fewsplat.runtime.errors import InputError
from fewsplat.train.motion.change import changed, kept, region
from fewsplat.train.motion.plates import median, sampled

_SAMPLES, _SHOWN = 7, slice(None, None, 3)
_LEAST_POINTS = 120  # for each camera. Cameras that face each other find fewer, and wrong ones

Lenses = Mapping[str, tuple[Camera, Distortion]]
"""Posed cameras, by name."""


def solve_rig(recording: Recording, settings: PoseSettings) -> Recording:
    """The cameras that can be placed, on one clock."""
    pictures = tuple(map(_pasted, _samples(recording)))
    first = solve_cameras(Capture(pictures, posed=False), settings)
    if first.points is None or len(first.points) < _LEAST_POINTS * len(first.photos):
        raise InputError(
            f"{listed(photo.name for photo in pictures)} show too little in common to find their cameras; "
            "add a calibration, or stand the cameras within about 30 degrees of their neighbours"
        )
    timed = synchronised(_posed(recording, {photo.name: (photo.camera, photo.distortion) for photo in first.photos}))
    times = {each.feed: each.times for each in timed.tracks}
    recording = Recording(tuple(replace(t, times=times[t.feed]) for t in recording.tracks if t.feed in times), False)
    together = (recording.indices >= 0).all(axis=0).any()
    better = _pooled(_samples(recording), len(first.points), settings.seed) if together else None
    return _posed(recording, better) if better else timed


def _samples(recording: Recording) -> list[list[Photo]]:
    """Each camera's frames at a few instants, at the size for matching."""
    fine = tuple(replace(t, size=SIZE, first=next(t.feed.read([0], SIZE))) for t in recording.tracks)
    instants = np.array(sampled(recording, _SAMPLES))[:, None]
    nearest = (np.unique(np.abs(times - instants).argmin(axis=1)).tolist() for times in recording.times)
    return [each.sample(indices) for each, indices in zip(fine, nearest, strict=True)]


def _posed(recording: Recording, lenses: Lenses) -> Recording:
    placed = (t for t in recording.tracks if t.first.name in lenses)
    return Recording(tuple(replace(t, first=with_camera(t.first, *lenses[t.first.name])) for t in placed), posed=True)


def _pasted(photos: Sequence[Photo]) -> Photo:
    """What moves, at several instants, over the median: to all cameras, one still scene with more in it."""
    still = median(photos)
    pixels = still.copy()
    for photo in photos[_SHOWN]:
        moving = region(changed(photo.pixels, still))
        pixels[moving] = photo.pixels[moving]
    return replace(photos[0], pixels=pixels)


def _pooled(samples: Sequence[Sequence[Photo]], least_points: int, seed: int) -> Lenses | None:
    """From the medians' matches and those of what moves at each instant; None unless that places every camera."""
    stills = [replace(photos[0], pixels=median(photos)) for photos in samples]
    graph = Graph(stills, seed)

    def moving(i: int) -> list[Picture]:
        return [picture(replace(p, mask=region(changed(p.pixels, stills[i].pixels)) & kept(p))) for p in samples[i]]

    instants = in_parallel(moving, range(len(stills)), "Reading instants")
    layers = [[first, *others] for first, others in zip(graph.pictures, instants, strict=True)]
    find_features(graph.quick, [layer for own in layers for layer in own])
    # A camera's anchors are numbered on from layer to layer, without those of empty cells.
    shown = [[np.isfinite(layer.anchors[:, 0]) for layer in own] for own in layers]
    numbers = [np.split(np.cumsum(np.concatenate(own)) - 1, np.cumsum(list(map(len, own)))) for own in shown]
    anchors = [np.concatenate([layer.anchors for layer in own]) for own in layers]

    def matched(key: tuple[int, int]) -> Pair | None:
        i, j = key
        found = [match_pair(a, b, graph.quick(a, b)) for a, b in zip(layers[i], layers[j], strict=True)]
        return _joined(found, numbers[i], numbers[j]) if any(found) else None

    likely = sorted(graph.likely())
    joined = zip(likely, in_parallel(matched, likely, "Matching instants"), strict=True)
    pairs = {key: pair for key, pair in joined if pair and pair.broad}
    blank = unplaced(
        [p.camera for p in graph.pictures], [p.focal_from_exif for p in stills], [p.device for p in stills]
    )
    fits = search(blank, pairs, [own[np.isfinite(own[:, 0])] for own in anchors], seed, []) if pairs else []
    if not fits or len(fits[0].largest_group(~unknown(fits))) < len(stills):
        return None
    fit = finished(unadjusted(fits[0].model, fits[0].tracks))
    model, poses = fit.model, upright(list(fit.model.poses.values()), fit.points)[0]
    lenses = {
        stills[i].name: (model.camera(i).posed(pose), Distortion("SIMPLE_RADIAL", (float(model.lenses[i, RADIAL]),)))
        for i, pose in zip(model.poses, poses, strict=True)
    }
    return lenses if len(fit.points) >= least_points else None


def _joined(layers: Sequence[Pair | None], first: Sequence[Array], second: Sequence[Array]) -> Pair:
    """One pair of all the layers' matches. `first` and `second` renumber each layer's anchors in the two cameras."""

    def sightings(side: str, numbers: Sequence[Array]) -> Sightings:
        found = [(getattr(pair, side), own) for pair, own in zip(layers, numbers, strict=False) if pair]
        parts = ((own[each.anchors], each.starts, each.ends, each.covariances) for each, own in found)
        return Sightings(*map(np.concatenate, zip(*parts, strict=True)))

    cells = sum(pair.cells for pair in layers if pair)
    pair = Pair(sightings("forward", first), sightings("backward", second), np.eye(3), np.zeros(0, bool), cells)
    matrix = fundamental(*pair.positions, 1.0)
    return replace(pair, fundamental=matrix, inliers=sampson(matrix, *pair.positions) < 1.5)
