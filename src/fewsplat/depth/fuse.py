"""Verified depth maps to one point cloud."""

from collections.abc import Sequence

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import neighbours, sightings

_SAME = 0.01  # depths this close are one surface
_NEIGHBOURS = 8


def fuse(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> tuple[Array, Array, Array]:
    """(N, 3) world points, normals and uint8 colours. A point that several photos see is their mean, once."""
    cameras, parts = [photo.camera for photo in photos], []
    fresh = [prior.trust == VERIFIED for prior in priors]
    for i, (photo, prior) in enumerate(zip(photos, priors, strict=True)):
        camera, (y, x) = photo.camera, np.nonzero(fresh[i])
        if not len(x):
            continue
        points = camera.unproject(np.stack([x, y], axis=1) + 0.5, prior.depth[y, x])
        shifts, counts = np.zeros_like(points), np.ones(len(points))
        for j in neighbours(cameras, i, _NEIGHBOURS, float(np.median(prior.depth[y, x]))):
            inside, at, z = sightings(cameras[j], points)
            excess = priors[j].depth[at] / z - 1
            same = (np.abs(excess) < _SAME) & (priors[j].trust[at] == VERIFIED)
            shifts[inside[same]] += (points[inside[same]] - cameras[j].centre) * excess[same, None]
            counts[inside[same]] += 1
            fresh[j][at[0][same], at[1][same]] = False
        parts.append((points + shifts / counts[:, None], prior.normal[y, x] @ camera.rotation, photo.pixels[y, x]))
    points, normals, colours = map(np.concatenate, zip(*parts, strict=True)) if parts else np.zeros((3, 0, 3))
    return points, normals, colours
