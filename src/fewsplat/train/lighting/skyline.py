"""Which pixels of a photo are sky, without a network."""

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.scene.lighting.sky import HORIZON, Compass

SMOOTH = 5.0  # the most change in colour per pixel, of 255, in open sky
ALIKE = 28.0  # how far the colour of a gap between branches may be from that of the sky near it


def _shrunk(mask: Array, reach: int) -> Array:
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)) > 0


def find_sky(photo: Photo, known: Array, compass: Compass) -> Array:
    """(H, W) bool. `known` marks pixels thought to be surface; scattered mistakes in it do no harm.

    Sky is above the horizon, smooth, not dark unless blue, and open to the picture's edge. It spreads
    from there as far as the nearest outline.
    """
    pixels, reach = photo.pixels.astype(np.float32), max(1, round(max(known.shape) / 200))
    kept = np.ones_like(known) if photo.mask is None else photo.mask
    soft = cv2.GaussianBlur(pixels, (0, 0), 0.4 * reach)
    change = np.hypot(*(cv2.Sobel(soft, -1, *axis, scale=reach / 16) for axis in ((1, 0), (0, 1)))).max(axis=2)
    solid = cv2.blur(known.astype(np.float32), (8 * reach + 1,) * 2) > 0.7
    brightness = soft.max(axis=2)
    usual = np.median(brightness[solid & kept]) if (solid & kept).any() else 100
    blue = (soft[..., 2] > np.maximum(1.25 * soft[..., 0], 60)) & (soft[..., 1] > soft[..., 0])
    possible = kept & (blue | (brightness > 0.6 * usual)) & (compass.elevations(photo.camera) > HORIZON)

    count, regions = cv2.connectedComponents(_shrunk(possible & ~solid & (change < SMOOTH), reach).view(np.uint8))
    areas, rim = np.bincount(regions.ravel()), np.zeros(count, bool)
    upper = len(regions) // 2
    rim[np.concatenate([regions[0], regions[:upper, 0], regions[:upper, -1]])] = True
    rim[0] = False
    # A patch no brighter than the scene is more likely a plain wall, unless it is large.
    vivid = np.bincount(regions.ravel(), (blue | (brightness > min(1.3 * usual, 220))).ravel()) > 0.5 * areas
    core = (rim & (areas > np.where(vivid, 0.002, 0.05) * kept.sum()))[regions.astype(np.int32)]
    if not core.any():
        return core

    seen = np.dstack([pixels, np.ones_like(change)]) * core[..., None]
    seen = cv2.resize(seen, (32, 32), interpolation=cv2.INTER_AREA)
    seen = cv2.resize(cv2.GaussianBlur(seen, (31, 31), 1.5), known.shape[::-1])
    alike = np.abs(pixels - seen[..., :3] / np.maximum(seen[..., 3:], 1e-12)).max(axis=2) < ALIKE
    alike &= possible & (seen[..., 3] > 1e-4)
    surface = (_shrunk(solid, reach) & (change > SMOOTH / 2)) | ~possible | (~alike & (change > 2.5 * SMOOTH))
    markers = np.pad(np.where(core, 1, 2 * surface).astype(np.int32), 1, "edge")
    flooded = cv2.watershed(np.pad(photo.pixels, ((1, 1), (1, 1), (0, 0)), "edge"), markers)[1:-1, 1:-1]
    gaps = alike & (cv2.blur(known.astype(np.float32), (8 * reach + 1,) * 2) < 0.25)
    return kept & ((flooded == 1) | ((flooded == -1) & alike) | gaps)
