"""What a photo shows that its light and the scene do not explain: a shadow out of place, or a passer-by."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings
from fewsplat.scene.lighting.relight import unblended
from fewsplat.scene.lighting.shading import VISIBILITY, shade
from fewsplat.train.lighting.survey import SAME

STRANGE = 0.05  # the least blurred error in colour that marks a transient
UNUSUAL = 3.5  # and the least, in medians of the photo's errors
CONTRAST = 0.08  # the least difference in colour between sun and shadow that tells them apart


def transients(errors: Array, usable: Array) -> Array:
    """(H, W) bool, from (3, H, W) errors. Thin ones are misalignment, and stay in the loss."""
    if not usable.any():
        return usable
    reach = max(1, round(max(usable.shape) / 200))
    error = np.sqrt(np.mean([cv2.blur(part * usable, (3, 3)) ** 2 for part in errors], axis=0))
    marked = (error > max(STRANGE, UNUSUAL * float(np.median(error[usable])))).view(np.uint8)
    marked = cv2.medianBlur(marked, 4 * reach + 1)
    return usable & (cv2.dilate(marked, np.ones((2 * reach + 3,) * 2, np.uint8)) > 0)


def _shadows_of(transient: Array, darker: Array) -> Array:
    """The patches of `darker` that touch a transient at least half their size: a passer-by's own shadow."""
    grow = np.ones((5, 5), np.uint8)
    _, patches = cv2.connectedComponents(cv2.morphologyEx(darker.view(np.uint8), cv2.MORPH_OPEN, grow[2:, 2:]))
    _, things, stats, _ = cv2.connectedComponentsWithStats(transient.view(np.uint8))
    beside = cv2.dilate(
        (stats[things.astype(int), cv2.CC_STAT_AREA] * transient).astype(np.float32), grow, iterations=2
    )
    labels = patches.astype(int)
    largest = np.zeros(labels.max() + 1, np.float32)
    np.maximum.at(largest, labels, beside)
    cast = (labels > 0) & (2 * largest > np.bincount(labels.ravel()))[labels]
    return cv2.dilate(cast.view(np.uint8), grow) > 0


class Residual:
    """Each pixel's colour is placed on the line from its colour in shadow to its colour in the sun."""

    def __init__(self, image: Array, light: Array, pixels: Array, usable: Array) -> None:
        surface, crop = unblended(image), np.s_[..., : len(usable), : usable.shape[1]]
        drawn, alpha = surface[VISIBILITY][crop].copy(), image[-1][crop]
        surface[VISIBILITY] = 0
        dark = shade(surface, light)[crop]
        surface[VISIBILITY] = 1
        span, seen = shade(surface, light)[crop] - dark, pixels.transpose(2, 0, 1) / np.float32(255) - dark
        contrast = np.mean(span * span, axis=0)
        shown = (np.mean(seen * span, axis=0) / (contrast + 1e-6)).clip(0, 1)
        self.transient = transients(np.where(alpha > 0.5, seen - shown * span, np.float32(1)), usable)
        clear = usable & ~self.transient & (contrast > CONTRAST**2) & (alpha > 0.5)
        self.transient |= _shadows_of(self.transient, clear & (drawn - shown > 0.5))
        clear &= ~self.transient
        # Shadows are all or nothing, which keeps texture out of them.
        self._shown = cv2.medianBlur(np.where(clear, (3 * shown - 1).clip(0, 1), drawn), 3)
        self._depth = clear * image[-2][crop] / np.maximum(alpha, 1e-6)

    def correct(self, visibility: Array, points: Array, camera: Camera) -> None:
        """Give the (3, M) points that the photo sees the visibility that it shows."""
        inside, at, z = sightings(camera, points.T)
        seen = np.abs(self._depth[at] - z) < SAME * z
        visibility[inside[seen]] = self._shown[at][seen]
