"""Where a frame differs from its camera's picture of the background."""

from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array

NOISE = 9  # levels, of 255, that a still pixel may change by; up to twice that in a noisy camera
STARK = 30  # levels by which a shadow seldom does
GAP, RIM, CRACK = 7, 2, 2  # radii in pixels: a moving region spans gaps and has a rim; its surface only spans cracks


def grown(mask: Array, radius: float) -> Array:
    """By a square; `radius` is in pixels of a picture 512 long."""
    side = 2 * max(1, round(radius * max(mask.shape) / 512)) + 1
    return cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)


def closed(mask: Array, radius: float) -> Array:
    return ~grown(~grown(mask, radius), radius)


def steadied(photo: Photo, still: Array) -> Photo:
    """With any drift of the camera's exposure and white balance from those of `still` taken out."""
    now, then = (pixels[::6, ::6].reshape(-1, 3) + np.float32(1) for pixels in (photo.pixels, still))
    gains = np.median(then / now, axis=0)
    return photo if (gains == 1).all() else replace(photo, pixels=cv2.transform(photo.pixels, np.diag(gains)))


def changed(pixels: Array, still: Array) -> Array:
    """(H, W) bool, without specks."""
    difference = cv2.blur(_difference(pixels, still), (3, 3))
    limit = np.clip(3 * np.median(difference[::4, ::4]), NOISE, 2 * NOISE)
    return grown(~grown(difference <= limit, 1), 1)


def kept(photo: Photo) -> Array:
    return np.ones(photo.pixels.shape[:2], bool) if photo.mask is None else photo.mask


def region(core: Array) -> Array:
    """All that may be moving, around what has `changed`."""
    return grown(closed(core, GAP), RIM)


def matte(photo: Photo, still: Array) -> Array:
    """(H, W) int8: 1 where something surely hides the background, -1 where surely nothing does, and otherwise 0."""
    core = changed(photo.pixels, still)
    solid = ~grown(~closed(core & (_difference(photo.pixels, still) > STARK), CRACK), 1)
    return (solid.view(np.int8) - ~region(core)) * kept(photo)


def _difference(pixels: Array, still: Array) -> Array:
    return np.maximum.reduce(cv2.split(cv2.absdiff(pixels, still)))
