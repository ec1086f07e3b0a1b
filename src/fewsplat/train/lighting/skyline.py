"""Which pixels of a photo are sky, without a network."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import sightings
from fewsplat.scene.lighting.sky import HORIZON, Compass
from fewsplat.train.lighting.blank import SMOOTH, Patches, density, firm, grown, likelier, shrunk, smoothed
from fewsplat.train.lighting.walls import find_walls

ALIKE = 28.0  # how far the colour of a gap between branches may be from that of the sky near it
WARM = 0.95  # the blue over red below which a patch looks like paint, if the scene is not much warmer still


def find_skies(photos: Sequence[Photo], priors: Sequence[DepthPrior], compass: Compass) -> list[Array]:
    """Each photo's sky. Where one is in doubt, as at sunset, the photos that plainly show sky there vouch for it."""
    plain = [find_sky(photo, prior.trust == VERIFIED, compass) for photo, prior in zip(photos, priors, strict=True)]
    walls, skies = find_walls(photos, priors, plain, compass), []
    plain = [sky & ~wall for sky, wall in zip(plain, walls, strict=True)]
    for photo, prior, wall in zip(photos, priors, walls, strict=True):
        depth = np.where(prior.depth > 0, prior.depth, 100 * prior.depth.max())[::4, ::4]
        points = photo.camera.unproject(photo.camera.pixel_centres()[::4, ::4], depth).reshape(-1, 3)
        sky, framed = sky_votes(photos, plain, points)
        vouched = cv2.resize((2 * sky > framed - 1).reshape(depth.shape).view(np.uint8), prior.depth.shape[::-1]) > 0
        skies.append(find_sky(photo, prior.trust == VERIFIED, compass, vouched, wall))
    return skies


def sky_votes(photos: Sequence[Photo], skies: Sequence[Array], points: Array) -> tuple[Array, Array]:
    """For each of (N, 3) points, how many photos have sky there, and how many have it in frame."""
    votes = np.zeros((2, len(points)), np.int32)
    for photo, sky in zip(photos, skies, strict=True):
        inside, at, _ = sightings(photo.camera, points)
        votes[0, inside] += shrunk(sky, 1)[at]
        votes[1, inside] += 1
    return votes[0], votes[1]


def find_sky(
    photo: Photo, known: Array, compass: Compass, vouched: Array | bool = False, walls: Array | bool = False
) -> Array:
    """(H, W) bool. `known` marks pixels thought to be surface; scattered mistakes in it do no harm. `walls` are sure.

    Sky is above the horizon, smooth, not dark unless blue, and open to the picture's edge. A blank wall is all that
    too, but is warm in colour or has known surface over it. Such a patch is sky only if it is `vouched` for.
    """
    soft, change, reach = smoothed(photo)
    kept = np.ones_like(known) if photo.mask is None else photo.mask
    dense, brightness, (red, green, blue) = density(known, 4 * reach), soft.max(axis=2), cv2.split(soft)
    solid, clear = dense > 0.7, (blue > np.maximum(1.25 * red, 60)) & (green > red)
    usual = np.median(soft[solid & kept], axis=0) + 1 if (solid & kept).any() else np.full(3, 100)
    possible = kept & (clear | (brightness > 0.6 * usual.max())) & (compass.elevations(photo.camera) > HORIZON)

    patches = Patches(shrunk(possible & ~solid & (change < SMOOTH), reach))
    warm, things = blue < min(WARM, 1.1 * usual[2] / usual[0]) * red, firm(known, change, reach)
    roofed, backed = np.logical_or.accumulate(things), patches.share(kept & vouched) > 0.5
    doubted = (np.maximum(patches.share(warm), patches.share(roofed)) > 0.5) & ~backed
    # A patch no brighter than the scene is more likely a plain wall, unless it is large.
    bright = patches.share(clear | (brightness > min(1.3 * usual.max(), 220))) > 0.5
    large = (patches.open() | (backed & bright)) & (patches.areas > np.where(bright, 0.002, 0.05) * kept.sum())
    walls = grown(walls | patches.pixels(large & doubted), reach)
    core = patches.pixels(large) & ~walls
    if not core.any():
        return core

    # From there it spreads as far as the nearest outline, into gaps of its own colour, and down through small clouds.
    clouds = clear | likelier(soft, core, things)
    clouds &= np.logical_and.accumulate((density(clouds, 2 * reach) > 0.6) & ~things)
    alike = (_alike(photo.pixels.astype(np.float32), core) | clouds) & possible & ~walls
    surface = (shrunk(solid, reach) & (change > SMOOTH / 2)) | walls | ~possible | (~alike & (change > 2.5 * SMOOTH))
    markers = np.pad(np.where(core, 1, 2 * surface).astype(np.int32), 1, "edge")
    flooded = cv2.watershed(np.pad(photo.pixels, ((1, 1), (1, 1), (0, 0)), "edge"), markers)[1:-1, 1:-1]
    return kept & ((flooded == 1) | (alike & ((flooded == -1) | (dense < 0.25))))


def _alike(pixels: Array, sky: Array) -> Array:
    """The pixels that are near the `sky`, and have its colour there."""
    seen = cv2.resize(np.dstack([pixels * sky[..., None], sky]), (32, 32), interpolation=cv2.INTER_AREA)
    seen = cv2.resize(cv2.GaussianBlur(seen, (31, 31), 1.5), sky.shape[::-1])
    nearby = seen[..., :3] / np.maximum(seen[..., 3:], 1e-12)
    return (np.abs(pixels - nearby).max(axis=2) < ALIKE) & (seen[..., 3] > 1e-4)
