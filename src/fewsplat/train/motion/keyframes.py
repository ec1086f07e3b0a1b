"""Depth at one instant, for the pixels that differ from the background."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.depth.pyramid import Pyramid
from fewsplat.geometry.arrays import Array
from fewsplat.train.motion.change import CRACK, GAP, changed, closed, kept, region
from fewsplat.train.motion.hull import Hull

IN_FRONT = 0.98  # of the background's depth: where a shadow or a reflection on it is put
MATCHED = 0.2  # the share of a region that must be verified for stereo's fill of the rest to be believed
SMALL = 0.006  # of the picture; a smaller region that does not match is taken for a shadow

Merge = Callable[[Sequence[Photo], Sequence[DepthPrior], Sequence[Array]], list[DepthPrior]]
"""Improves the priors of photos, within their moving regions, from a second source."""


def stereo(photos: Sequence[Photo], seed: int, long_side: float = np.inf) -> list[DepthPrior]:
    """The depth stage without its checks of the cameras, which are made once, on the background."""
    return Pyramid(photos, seed).solve(long_side).priors()


def moving_depth(
    photos: Sequence[Photo], stills: Sequence[Array], depths: Sequence[Array], seed: int, merge: Merge | None = None
) -> list[DepthPrior]:
    """UNKNOWN where the background shows. `stills` and `depths` are the background's."""
    cores = [changed(p.pixels, still) & kept(p) for p, still in zip(photos, stills, strict=True)]
    regions = [region(core) & kept(p) for core, p in zip(cores, photos, strict=True)]
    masked = [replace(photo, mask=own) for photo, own in zip(photos, regions, strict=True)]
    seen = [np.where(kept(photo), depth, 0) for photo, depth in zip(photos, depths, strict=True)]
    hull, priors = Hull([photo.camera for photo in photos], regions, seen), stereo(masked, seed)
    wanted = [
        (closed(core, CRACK) | (closed(core, GAP) & (prior.trust == VERIFIED))) & own
        for core, own, prior in zip(cores, regions, priors, strict=True)
    ]
    priors = [_outlined(hull, i, prior, wanted[i], regions[i], depths[i]) for i, prior in enumerate(priors)]
    priors = merge(photos, priors, regions) if merge else priors
    return [_bounded(hull, i, prior, wanted[i], depths[i]) for i, prior in enumerate(priors)]


def _outlined(hull: Hull, index: int, prior: DepthPrior, wanted: Array, moving: Array, behind: Array) -> DepthPrior:
    """With the outlines' depth in the regions that stereo did not match."""
    y, x = np.nonzero(wanted)
    pixels, depth, behind = np.stack([x, y], axis=1) + 0.5, prior.depth[y, x], behind[y, x]
    sure = (prior.trust[y, x] == VERIFIED) & (hull.votes(index, pixels, depth)[1] == 0)
    labels, normal = cv2.connectedComponents(moving.view(np.uint8))[1][y, x], prior.normal.copy()
    sizes = np.bincount(labels)
    for label in np.flatnonzero(np.bincount(labels, sure) < MATCHED * sizes):
        own = labels == label
        if sizes[label] < SMALL * wanted.size:
            depth[own] = np.where(sure[own], depth[own], np.nan_to_num(behind[own], posinf=0))
            continue
        standing = hull.standing(index, pixels[own], behind[own])
        sure[own] &= np.abs(depth[own] - standing) < 0.1 * standing
        depth[own] = hull.inside(index, pixels[own], np.where(sure[own], depth[own], standing))
        normal[y[own], x[own]] = 0, 0, -1
    return _prior(wanted, depth, sure, normal)


def _bounded(hull: Hull, index: int, prior: DepthPrior, wanted: Array, behind: Array) -> DepthPrior:
    """Before the background, and out of free space.

    A change that has no other place lies on the background, where it covers a ghost that the plate has kept.
    """
    pixels, depth, farthest = (np.argwhere(wanted)[:, ::-1] + 0.5, prior.depth[wanted], IN_FRONT * behind[wanted])
    placed = (depth > 0) & (depth < farthest) & (hull.votes(index, pixels, depth)[1] == 0)
    depth = np.where(placed, depth, np.nan_to_num(farthest, posinf=0))
    return _prior(wanted, depth, placed & (prior.trust[wanted] == VERIFIED), prior.normal)


def _prior(wanted: Array, depth: Array, sure: Array, normal: Array) -> DepthPrior:
    """From the values of the `wanted` pixels."""
    depths, trust = np.zeros(wanted.shape, np.float32), np.zeros(wanted.shape, np.uint8)
    depths[wanted], trust[wanted] = depth, (depth > 0) * np.where(sure, VERIFIED, PROPOSED)
    return DepthPrior(depths, trust, normal)
