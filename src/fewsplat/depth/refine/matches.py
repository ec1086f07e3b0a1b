"""Which views the graph links, and matches between them from verified stereo."""

from collections.abc import Sequence

import numpy as np

from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings

_PARTNERS, _CANDIDATES = 3, 16
_MATCHES = 5000  # for each pair of views
_SAME_POINT = 0.01


def choose_partners(cameras: Sequence[Camera], priors: Sequence[DepthPrior]) -> list[list[int]]:
    """For each view, the few others that see most of its points from the most alike direction."""
    partners, centres = [], np.array([camera.centre for camera in cameras])
    for view, (camera, prior) in enumerate(zip(cameras, priors, strict=True)):
        points = _sample(camera, prior.depth, prior.depth > 0, 200)[1]
        scores = np.zeros(len(cameras))
        for index in np.argsort(np.linalg.norm(centres - camera.centre, axis=1))[: _CANDIDATES + 1]:
            other = cameras[index]
            shared = points[sightings(other, points)[0]]
            a, b = shared - camera.centre, shared - other.centre
            cosine = (a * b).sum(axis=1) / np.maximum(np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1), 1e-30)
            scores[index] = (index != view) * ((1 + cosine) ** 2).sum()
        partners.append([int(i) for i in np.argsort(-scores, kind="stable")[:_PARTNERS] if scores[i] > 0])
    return partners


def stereo_matches(cameras: Sequence[Camera], stereo: Sequence[DepthPrior], partners: Sequence[Sequence[int]]) -> Array:
    """(M, 2, 3): view, row and column of pixels that two views have verified as the same point."""
    found = [np.zeros((0, 2, 3), np.int64)]
    for a, b in sorted({(min(a, b), max(a, b)) for a, others in enumerate(partners) for b in others}):
        here, points = _sample(cameras[a], stereo[a].depth, stereo[a].trust == VERIFIED, 4 * _MATCHES)
        inside, there, depth = sightings(cameras[b], points)
        same = (stereo[b].trust[there] == VERIFIED) & (np.abs(stereo[b].depth[there] - depth) < _SAME_POINT * depth)
        ends = np.column_stack([np.full(len(same), a), np.transpose(here)[inside], np.full(len(same), b), *there])
        found.append(ends[same][:_MATCHES].reshape(-1, 2, 3))
    return np.concatenate(found)


def _sample(camera: Camera, depth: Array, among: Array, most: int) -> tuple[tuple[Array, Array], Array]:
    """The (rows, columns) of some pixels in random order, and their world points."""
    pool = np.flatnonzero(among)
    rows, columns = np.divmod(np.random.default_rng(0).choice(pool, min(most, len(pool)), replace=False), camera.width)
    return (rows, columns), camera.unproject(np.column_stack([columns, rows]) + 0.5, depth[rows, columns])
