"""Depth at one instant, for the pixels that differ from the background."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.depth.pyramid import Pyramid
from fewsplat.geometry.arrays import Array
from fewsplat.train.motion.change import changed, closed, grown
from fewsplat.train.motion.hull import Hull

IN_FRONT = 0.98  # of the background's depth: where a shadow or a reflection on it is put
GAP, RIM, CRACK = 7, 2, 2  # radii in pixels: stereo's region spans gaps and has a rim; seeds only span cracks
MATCHED = 0.2  # the share of a region that must be verified for stereo's fill of the rest to be believed
SMALL = 0.006  # of the picture; a smaller region that does not match is taken for a shadow


def stereo(photos: Sequence[Photo], seed: int, long_side: float = np.inf) -> list[DepthPrior]:
    """The depth stage without its checks of the cameras, which the background passes once for all instants."""
    return Pyramid(photos, seed).solve(long_side).priors()


def moving_depth(
    photos: Sequence[Photo], stills: Sequence[Array], depths: Sequence[Array], seed: int
) -> list[DepthPrior]:
    """UNKNOWN where the background shows. `stills` and `depths` are the background's."""
    cores = [changed(p.pixels, still) & _kept(p) for p, still in zip(photos, stills, strict=True)]
    regions = [grown(closed(core, GAP), RIM) & _kept(p) for core, p in zip(cores, photos, strict=True)]
    priors = stereo(
        [replace(photo, mask=region) for photo, region in zip(photos, regions, strict=True)], seed
    )
    seen = [np.where(_kept(photo), depth, 0) for photo, depth in zip(photos, depths, strict=True)]
    hull = Hull([photo.camera for photo in photos], regions, seen)
    return [_settled(hull, i, priors[i], cores[i], regions[i], depths[i]) for i in range(len(photos))]


def _kept(photo: Photo) -> Array:
    return np.ones(photo.pixels.shape[:2], bool) if photo.mask is None else photo.mask


def _settled(
    hull: Hull, index: int, prior: DepthPrior, core: Array, region: Array, behind: Array
) -> DepthPrior:
    """Stereo's depth where it matched, and the outlines' elsewhere; out of free space, and before the background."""
    verified = prior.trust == VERIFIED
    y, x = np.nonzero((closed(core, CRACK) | (verified & closed(core, GAP))) & region)
    pixels, depth, normal = np.stack([x, y], axis=1) + 0.5, prior.depth[y, x], prior.normal.copy()
    sure = verified[y, x] & (hull.votes(index, pixels, depth)[1] == 0)
    labels = cv2.connectedComponents(region.view(np.uint8))[1][y, x]
    sizes = np.bincount(labels)
    for label in np.flatnonzero(np.bincount(labels, sure) < MATCHED * sizes):
        own = labels == label
        if sizes[label] < SMALL * core.size:
            depth[own] = np.where(sure[own], depth[own], np.nan_to_num(behind[y[own], x[own]], posinf=0))
            continue
        standing = hull.standing(index, pixels[own], behind[y[own], x[own]])
        sure[own] &= np.abs(depth[own] - standing) < 0.1 * standing
        depth[own] = hull.inside(index, pixels[own], np.where(sure[own], depth[own], standing))
        normal[y[own], x[own]] = 0, 0, -1
    depth *= hull.votes(index, pixels, depth)[1] == 0
    farthest = IN_FRONT * behind[y, x]
    depths, trust = np.zeros_like(prior.depth), np.zeros_like(prior.trust)
    depths[y, x] = np.minimum(depth, farthest)
    trust[y, x] = (depth > 0) * np.where(sure & (depth < farthest), VERIFIED, PROPOSED)
    return DepthPrior(depths, trust, normal)
