"""Blank walls, whatever their colour. One photo may show what a wall is, and tell those in which it looks like sky."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.scene.lighting.sky import HORIZON, Compass
from fewsplat.train.lighting.blank import SMOOTH, WITNESSES, Patches, firm, sampled, shrunk, smoothed

COVERED = 0.5  # the share of a patch that must be on walls that the photos show
STANDING = 0.04  # and of one that reaches under the horizon, where sky is only past the edge of a cliff or a model
STEEP = 2 * HORIZON  # degrees: what stands on level ground this far down is no sky, however the cameras tilt
FEW = 6  # among more photos than this, one alone is not believed
_CELLS = 64  # along a photo's long side, in the grid that walls are drawn on


def find_walls(
    photos: Sequence[Photo], priors: Sequence[DepthPrior], skies: Sequence[Array], compass: Compass
) -> list[Array]:
    """For each photo, (H, W) bool: the blank patches that walls cover. `skies` is what looks like sky."""
    cameras, blanks, walls = [photo.camera for photo in photos], [], []
    for photo, prior, sky in zip(photos, priors, skies, strict=True):
        _, change, reach = smoothed(photo)
        blanks.append(shrunk(_even(change, reach), reach) & (True if photo.mask is None else photo.mask))
        things, level = firm(prior.trust == VERIFIED, change, reach), prior.normal @ photo.camera.rotation @ compass.up
        floor = things & (level > 0.9) & (compass.elevations(photo.camera) < STEEP)
        walls.append(_evident(Patches(blanks[-1]), things, floor, sky, reach))
    # Sun and shadow cut a wall into other patches in each photo, so a second round reaches further.
    for enough in STANDING, COVERED:
        points = [sampled(c, prior.depth * wall) for c, prior, wall in zip(cameras, priors, walls, strict=True)]
        for index, (camera, blank) in enumerate(zip(cameras, blanks, strict=True)):
            coarse = camera.resized(*(-(-side * _CELLS // max(blank.shape)) for side in blank.shape[::-1]))
            votes = np.zeros((coarse.height, coarse.width), np.uint8)
            for other in index, *neighbours(cameras, index, WITNESSES, 1.0):
                votes[sightings(coarse, points[other])[1]] += 1  # once for each photo, however many points
            covered = cv2.resize(votes, blank.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) > (len(photos) > FEW)
            patches = Patches(blank)
            standing = patches.share(compass.elevations(camera) < HORIZON) > 0.02
            # Depth is rough, so walls spill a little over the sky beside them.
            inner = patches.share(covered & shrunk(blank, 2 * max(blank.shape) // _CELLS))
            walls[index] = patches.pixels((patches.share(covered) > COVERED) | (standing & (inner > enough)))
    return walls


def _even(change: Array, reach: int) -> Array:
    """Smooth, and with no edge that stands out from the grain around it, so that a white wall ends at a white sky."""
    grain = cv2.medianBlur((20 * change.clip(0, SMOOTH)).astype(np.uint8), 16 * reach + 1) / 20
    return change < (3 * grain).clip(0.3 * SMOOTH, SMOOTH)


def _evident(patches: Patches, things: Array, floor: Array, sky: Array, reach: int) -> Array:
    """Those that stand on the `floor` or hold one of the `things`; and, unless sky, those under them or closed in."""
    feet = np.bincount(patches.labels[: -6 * reach][floor[6 * reach :]], minlength=len(patches.areas)) > 20 * reach**2
    closed = (patches.share(np.logical_or.accumulate(things)) > 0.5) | ~patches.open()
    return patches.pixels(feet | patches.among(_holders(patches, things)) | (closed & (patches.share(sky) < 0.5)))


def _holders(patches: Patches, things: Array) -> Array:
    """The patches all round a window or a sign. Nothing that stereo verifies floats in the sky, but a whole model."""
    holes = Patches(patches.labels == 0)
    held, edge = holes.share(things) * holes.areas, holes.labels[[0, -1]].ravel()
    inner = ~holes.among(edge, holes.labels[:, [0, -1]].ravel())
    chosen = inner & (held > np.maximum(0.15 * holes.areas, 2e-4 * things.size)) & (held < 0.5 * things.sum())
    return patches.labels[:-1][holes.pixels(chosen)[1:]]
