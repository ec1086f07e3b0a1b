"""Which pixels of a photo are sky, without a network."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import sightings
from fewsplat.scene.lighting.sky import HORIZON, Compass

SMOOTH = 5.0  # the most change in colour per pixel, of 255, in open sky
ALIKE = 28.0  # how far the colour of a gap between branches may be from that of the sky near it
WARM = 0.95  # the blue over red below which a patch looks like paint, if the scene is not much warmer still


def _shrunk(mask: Array, reach: int) -> Array:
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)) > 0


def _density(mask: Array, reach: int) -> Array:
    return cv2.blur(mask.astype(np.float32), (2 * reach + 1,) * 2)


def smoothed(photo: Photo) -> tuple[Array, Array, int]:
    """Its colours without noise, how fast they change at each pixel, and the size in pixels of a fine detail."""
    reach = max(1, round(max(photo.pixels.shape) / 200))
    soft = cv2.GaussianBlur(photo.pixels.astype(np.float32), (0, 0), 0.4 * reach)
    slopes = (cv2.Sobel(soft, -1, *axis, scale=reach / 16) for axis in ((1, 0), (0, 1)))
    return soft, np.hypot(*slopes).max(axis=2), reach


def find_skies(photos: Sequence[Photo], priors: Sequence[DepthPrior], compass: Compass) -> list[Array]:
    """Each photo's sky. Where one is in doubt, as at sunset, the photos that plainly show sky there vouch for it."""
    plain = [find_sky(photo, prior.trust == VERIFIED, compass) for photo, prior in zip(photos, priors, strict=True)]
    skies = []
    for photo, prior in zip(photos, priors, strict=True):
        depth = np.where(prior.depth > 0, prior.depth, 100 * prior.depth.max())[::4, ::4]
        points = photo.camera.unproject(photo.camera.pixel_centres()[::4, ::4], depth).reshape(-1, 3)
        sky, framed = sky_votes(photos, plain, points)
        vouched = cv2.resize((2 * sky > framed - 1).reshape(depth.shape).view(np.uint8), prior.depth.shape[::-1]) > 0
        skies.append(find_sky(photo, prior.trust == VERIFIED, compass, vouched))
    return skies


def sky_votes(photos: Sequence[Photo], skies: Sequence[Array], points: Array) -> tuple[Array, Array]:
    """For each of (N, 3) points, how many photos have sky there, and how many have it in frame."""
    votes = np.zeros((2, len(points)), np.int32)
    for photo, sky in zip(photos, skies, strict=True):
        inside, at, _ = sightings(photo.camera, points)
        votes[0, inside] += _shrunk(sky, 1)[at]
        votes[1, inside] += 1
    return votes[0], votes[1]


def find_sky(photo: Photo, known: Array, compass: Compass, vouched: Array | bool = False) -> Array:
    """(H, W) bool. `known` marks pixels thought to be surface; scattered mistakes in it do no harm.

    Sky is above the horizon, smooth, not dark unless blue, and open to the picture's edge. A blank wall is all that
    too, but is warm in colour or has known surface over it. Such a patch is sky only if it is `vouched` for.
    """
    soft, change, reach = smoothed(photo)
    kept = np.ones_like(known) if photo.mask is None else photo.mask
    density, brightness, (red, green, blue) = _density(known, 4 * reach), soft.max(axis=2), cv2.split(soft)
    solid, clear = density > 0.7, (blue > np.maximum(1.25 * red, 60)) & (green > red)
    usual = np.median(soft[solid & kept], axis=0) + 1 if (solid & kept).any() else np.full(3, 100)
    possible = kept & (clear | (brightness > 0.6 * usual.max())) & (compass.elevations(photo.camera) > HORIZON)

    labels = cv2.connectedComponents(_shrunk(possible & ~solid & (change < SMOOTH), reach).view(np.uint8))[1]
    patches, upper = labels.astype(np.intp), len(labels) // 2
    areas = np.bincount(patches.ravel())

    def mostly(mask: Array) -> Array:
        return np.bincount(patches.ravel(), mask.ravel()) > 0.5 * areas

    warm = blue < min(WARM, 1.1 * usual[2] / usual[0]) * red
    roofed = np.logical_or.accumulate((_density(known, 2 * reach) > 0.6) & (change > SMOOTH))
    wall = (mostly(warm) | mostly(roofed)) & ~mostly(kept & vouched)
    rim = np.isin(np.arange(len(areas)), np.concatenate([patches[0], patches[:upper, 0], patches[:upper, -1]]))
    # A patch no brighter than the scene is more likely a plain wall, unless it is large.
    large = areas > np.where(mostly(clear | (brightness > min(1.3 * usual.max(), 220))), 0.002, 0.05) * kept.sum()
    core, walls = ((rim & large & which)[patches] & (patches > 0) for which in (~wall, wall))
    if not core.any():
        return core

    # From there it spreads as far as the nearest outline, and into gaps of its own colour.
    alike = _alike(photo.pixels.astype(np.float32), core) & possible & ~walls
    surface = (_shrunk(solid, reach) & (change > SMOOTH / 2)) | walls | ~possible | (~alike & (change > 2.5 * SMOOTH))
    markers = np.pad(np.where(core, 1, 2 * surface).astype(np.int32), 1, "edge")
    flooded = cv2.watershed(np.pad(photo.pixels, ((1, 1), (1, 1), (0, 0)), "edge"), markers)[1:-1, 1:-1]
    return kept & ((flooded == 1) | (alike & ((flooded == -1) | (density < 0.25))))


def _alike(pixels: Array, sky: Array) -> Array:
    """The pixels that are near the `sky`, and have its colour there."""
    seen = cv2.resize(np.dstack([pixels * sky[..., None], sky]), (32, 32), interpolation=cv2.INTER_AREA)
    seen = cv2.resize(cv2.GaussianBlur(seen, (31, 31), 1.5), sky.shape[::-1])
    nearby = seen[..., :3] / np.maximum(seen[..., 3:], 1e-12)
    return (np.abs(pixels - nearby).max(axis=2) < ALIKE) & (seen[..., 3] > 1e-4)
