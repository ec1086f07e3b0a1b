"""Where a photo has no texture: stereo is of no use there, and sky and paint look alike."""

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

SMOOTH = 5.0  # the most change in colour per pixel, of 255, in open sky
WITNESSES = 12  # the photos that are asked about one


def shrunk(mask: Array, reach: int) -> Array:
    return cv2.erode(mask.astype(np.uint8), np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)) > 0


def grown(mask: Array, reach: int) -> Array:
    return ~shrunk(~mask, reach)


def density(mask: Array, reach: int) -> Array:
    return cv2.blur(mask.astype(np.float32), (2 * reach + 1,) * 2)


def smoothed(photo: Photo) -> tuple[Array, Array, int]:
    """Its colours without noise, how fast they change at each pixel, and the size in pixels of a fine detail."""
    reach = max(1, round(max(photo.pixels.shape) / 200))
    soft = cv2.GaussianBlur(photo.pixels.astype(np.float32), (0, 0), 0.4 * reach)
    slopes = (cv2.Sobel(soft, -1, *axis, scale=reach / 16) for axis in ((1, 0), (0, 1)))
    return soft, np.hypot(*slopes).max(axis=2), reach


def firm(known: Array, change: Array, reach: int) -> Array:
    """The `known` surface that has texture. Without it, noise can match by chance."""
    return (density(known, 2 * reach) > 0.6) & (change > SMOOTH)


def likelier(colours: Array, here: Array, there: Array) -> Array:
    """The pixels whose colour is much more common `here` than `there`."""
    bins = colours.astype(np.intp) // 16 @ (256, 16, 1)
    first, second = (np.bincount(bins[mask], minlength=16**3) / max(mask.sum(), 1) for mask in (here, there))
    return (first > 4 * second + 1e-3)[bins]


def sampled(camera: Camera, depth: Array) -> Array:
    """(N, 3) points, from one in four of the pixels that have depth."""
    y, x = (2 * index for index in np.nonzero(depth[::2, ::2]))
    return camera.unproject(np.stack([x, y], axis=1) + 0.5, depth[y, x]).astype(np.float32)


class Patches:
    """The connected parts of a mask, numbered from 1. What is said of them has an entry for 0 too."""

    def __init__(self, mask: Array) -> None:
        self.labels = cv2.connectedComponents(mask.view(np.uint8))[1].astype(np.intp)
        self.areas = np.bincount(self.labels.ravel())

    def share(self, mask: Array) -> Array:
        """How much of each patch the mask covers."""
        return np.bincount(self.labels.ravel(), mask.ravel()) / self.areas.clip(1)

    def among(self, *labels: Array) -> Array:
        return np.isin(np.arange(len(self.areas)), np.concatenate(labels))

    def open(self) -> Array:
        """Which touch the upper half of the picture's edge."""
        upper = self.labels[: len(self.labels) // 2]
        return self.among(upper[0], upper[:, 0], upper[:, -1])

    def pixels(self, chosen: Array) -> Array:
        return chosen[self.labels] & (self.labels > 0)
