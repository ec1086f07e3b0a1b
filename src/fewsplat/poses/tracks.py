"""Matches as tracks: one photo's anchor, with all its sightings in other photos.

An anchor's own position is exact by definition, so a track's only unknown is its inverse depth. Arrays put
the long axis last, where numpy is fastest.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair, Sightings
from fewsplat.poses.model import Model, distorted, undistorted

_LEAST_VARIANCE = 0.1**2
_NAME = 1 << 16


@dataclass(frozen=True, eq=False)
class Tracks:
    """M sightings, ordered by the anchor's photo and then by the photo that saw it."""

    sources: Array  # (M,) the anchor's photo
    anchors: Array  # (M,) its index there
    targets: Array  # (M,) the photo that saw it
    starts: Array  # (2, M) its position in the source
    ends: Array  # (2, M) and in the target
    whitening: Array  # (2, 2, M): turns an error in the target into standard deviations

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, chosen: Array) -> Self:
        arrays = self.sources, self.anchors, self.targets, self.starts, self.ends, self.whitening
        return type(self)(*(np.ascontiguousarray(array[..., chosen]) for array in arrays))

    @property
    def names(self) -> Array:
        """(M,) equal for the sightings of one track, also between selections."""
        return self.sources * _NAME + self.anchors

    @cached_property
    def track(self) -> Array:
        """(M,) each sighting's track, numbered from 0 in order of photo."""
        return np.unique(self.names, return_inverse=True)[1]

    @cached_property
    def links(self) -> list[tuple[int, int, slice]]:
        """Each source and target, with its run of sightings."""
        firsts = np.unique(self.sources * _NAME + self.targets, return_index=True)[1].tolist()
        runs = map(slice, firsts, [*firsts[1:], len(self)])
        return [(int(self.sources[run.start]), int(self.targets[run.start]), run) for run in runs]

    def among(self, model: Model) -> Self:
        placed = np.isin(np.arange(len(model.lenses)), list(model.poses))
        return self[placed[self.sources] & placed[self.targets]]

    def read(self, model: Model) -> Array:
        """(M,) the inverse depth that a sensor gives each anchor, or 0."""
        read = np.zeros(len(self))
        for source, _, run in self.links:
            if source in model.readings:
                read[run] = model.readings[source][0, self.anchors[run]]
        return read

    def thinned(self, most: int) -> Self:
        """About `most` sightings a link. A link keeps the anchors that others keep, so tracks stay long."""
        length = np.bincount(self.track)[self.track]
        rank = (self.anchors * 0.6180339887 % 1) / np.minimum(length, 3)
        kept = [run.start + np.sort(np.argsort(rank[run])[:most]) for _, _, run in self.links]
        return self[np.concatenate([np.zeros(0, int), *kept])]


def sightings_in(pairs: Mapping[Key, Pair]) -> Iterator[tuple[int, int, Sightings]]:
    """With the anchors' photo and the photo that saw them."""
    for (i, j), pair in pairs.items():
        yield i, j, pair.forward
        yield j, i, pair.backward


def tracks_of(pairs: Mapping[Key, Pair]) -> Tracks:
    sources, targets, found = zip(*sorted(sightings_in(pairs), key=lambda link: link[:2]), strict=True)
    counts = [len(each.anchors) for each in found]
    anchors, starts, ends, covariances = (
        np.concatenate(part)
        for part in zip(*((s.anchors, s.starts, s.ends, s.covariances) for s in found), strict=True)
    )
    whitening = np.linalg.inv(np.linalg.cholesky(covariances + _LEAST_VARIANCE * np.eye(2))).transpose(1, 2, 0)
    return Tracks(np.repeat(sources, counts), anchors, np.repeat(targets, counts), starts.T, ends.T, whitening)


class Sight:
    """Tracks under one model: each anchor's ray, as the photo that saw it has it."""

    def __init__(self, model: Model, tracks: Tracks) -> None:
        poses = np.tile(np.eye(4), (len(model.lenses), 1, 1))
        poses[list(model.poses)] = list(model.poses.values())
        rotations = poses[:, :3, :3].transpose(1, 2, 0)
        centres = -apply(rotations.swapaxes(0, 1), poses[:, :3, 3].T)
        self.tracks = tracks
        ends = tracks.sources, tracks.targets
        self.source_lenses, self.lenses = (model.lenses.T.take(photos, -1) for photos in ends)
        self.source_rotations, self.rotations = (rotations.take(photos, -1) for photos in ends)
        self.plane = undistorted(self.source_lenses, tracks.starts)
        # In world axes: the ray, one unit of depth long, and the step from the target to the source.
        self.rays = apply(self.source_rotations[:2].swapaxes(0, 1), self.plane) + self.source_rotations[2]
        self.origins = centres.take(tracks.sources, -1)
        self.baselines = self.origins - centres.take(tracks.targets, -1)
        self.far, self.shift = apply(self.rotations, self.rays), apply(self.rotations, self.baselines)

    def project(self, nearness: Array) -> tuple[Array, Array, Array]:
        """At inverse depths (M,): the place on the target's plane z = 1, z times them, and the error."""
        local = self.far + nearness * self.shift
        z = np.maximum(local[2], 1e-3)
        plane = np.clip(local[:2] / z, -4, 4)
        return plane, z, distorted(self.lenses, plane) - self.tracks.ends

    def errors(self, nearness: Array) -> Array:
        """(M,) in pixels. A point behind its camera counts as one at infinity."""
        return np.hypot(*self.project(np.maximum(nearness, 0))[2])

    def triangulate(self) -> Array:
        """(M,) the inverse depth of each sighting's track, robust to a minority of wrong sightings."""
        seen, track = undistorted(self.lenses, self.tracks.ends), self.tracks.track
        miss, slope = self.far[:2] - seen * self.far[2], self.shift[:2] - seen * self.shift[2]
        pull, stiffness = -(miss * slope).sum(axis=0), (slope**2).sum(axis=0) + 1e-18
        nearness = pull / stiffness
        for _ in range(4):
            weights = 1 / (1 + self.errors(nearness) ** 2) ** 2
            nearness = (np.bincount(track, weights * pull) / np.bincount(track, weights * stiffness))[track]
        return nearness

    def parallax(self, nearness: Array) -> Array:
        """(M,) the angle between the two rays, in radians."""
        other = self.rays + np.maximum(nearness, 0) * self.baselines
        return np.arctan2(np.linalg.norm(np.cross(self.rays, other, axis=0), axis=0), (self.rays * other).sum(0))

    def points(self, nearness: Array) -> Array:
        """(M, 3) in the world."""
        return (self.origins + self.rays / np.maximum(nearness, 1e-12)).T


def apply(matrices: Array, vectors: Array) -> Array:
    """(A, B, M) times (B, M)."""
    return np.einsum("abm,bm->am", matrices, vectors)
