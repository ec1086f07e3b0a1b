"""Verified depth maps to one point cloud."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.runtime.kept import kept

_SAME = 0.01  # depths this close are one surface
_NEIGHBOURS = 8


def fuse(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> tuple[Array, Array, Array]:
    """(N, 3) world points, normals and uint8 colours. A point that several photos see is their mean, once."""
    cameras, parts = [photo.camera for photo in photos], []
    fresh = [prior.trust == VERIFIED for prior in priors]

    def merged(i: int) -> tuple[tuple[Array, ...], dict[int, Array]]:
        """One photo's fresh points, and the pixels of others that they use up."""
        camera, prior, (y, x), used = cameras[i], priors[i], np.nonzero(fresh[i]), {}
        points = camera.unproject(np.stack([x, y], axis=1) + 0.5, prior.depth[y, x])
        shifts, counts = np.zeros_like(points), np.ones(len(points))
        for j in neighbours(cameras, i, _NEIGHBOURS, float(np.median(prior.depth[y, x]))) if len(x) else ():
            inside, at, z = sightings(cameras[j], points)
            excess = priors[j].depth[at] / z - 1
            same = (np.abs(excess) < _SAME) & (priors[j].trust[at] == VERIFIED)
            shifts[inside[same]] += (points[inside[same]] - cameras[j].centre) * excess[same, None]
            counts[inside[same]] += 1
            used[int(j)] = np.array([at[0][same], at[1][same]], np.int16)
        return (points + shifts / counts[:, None], prior.normal[y, x] @ camera.rotation, photos[i].pixels[y, x]), used

    for part, used in kept(partial(map, merged), range(len(photos))):
        parts.append(part)
        for j, at in used.items():
            fresh[j][*at] = False
    points, normals, colours = map(np.concatenate, zip(*parts, strict=True))
    return points, normals, colours
