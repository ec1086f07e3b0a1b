"""What the other photos say about depth that stereo could not verify."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import sightings

_SAME_SURFACE, _CLEARLY_BEFORE = 0.03, 0.08  # relative differences in depth
_SAME_COLOUR = 12.0  # grey levels
_TEXTURED = 8.0  # the local contrast, in grey levels, at which a matching colour counts in full
_FLAT = 20  # grey levels
_MEAN = np.full(3, 1 / 3, np.float32)


class View(NamedTuple):
    photo: Photo
    stereo: DepthPrior
    prior: Array | None  # (H, W) float32 aligned monocular depth; NaN where unknown


class Evidence(NamedTuple):
    """(H, W) float32 each; 0 where no other view can tell."""

    matched: Array  # up to 1 where the pixel's texture is found again, down to -1 where it is not
    refuted: Array  # 1 where the point floats in space that another view sees through


def flat(photo: Photo) -> Array:
    """(H, W) bool: the pixels that have neither texture nor an edge near them."""
    smooth, window = cv2.GaussianBlur(photo.pixels, (0, 0), 1), np.ones((13, 13), np.uint8)
    contrast = cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, window)
    return np.pad(cv2.inRange(contrast, (0, 0, 0), (_FLAT,) * 3)[6:-6, 6:-6] > 0, 6)


def _texture(photo: Photo) -> Array:
    """(H, W): 0 where the picture is flat, up to 1."""
    grey = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.minimum(cv2.blur(np.abs(grey - cv2.blur(grey, (5, 5))), (5, 5)) / _TEXTURED, 1)


def weigh(view: View, depth: Array, among: Array, others: Sequence[View]) -> Evidence:
    """The evidence for `depth` at the pixels `among`."""
    photo, at = view.photo, np.nonzero(among)
    points, colours = _lift(photo, depth, at), photo.pixels[at]
    matched, refuted = np.zeros((2, len(points)), np.float32)
    for other, theirs, guess in others:
        inside, there, distance = sightings(other.camera, points)
        expected = np.minimum(colours[inside] * _gain(photo, view.stereo, other, theirs), 255)
        surface, verified = theirs.depth[there], theirs.trust[there] == VERIFIED
        seen = (surface > 0) & ~(verified & (distance > surface * (1 + _SAME_SURFACE)))
        matched[inside] += seen * np.maximum(1 - np.abs(other.pixels[there] - expected) @ _MEAN / _SAME_COLOUR, -1)
        # A prior is some pixels off even when it is right, so a colour must be missing from a whole window.
        low, high = (extreme(other.pixels, np.ones((9, 9), np.uint8))[there] for extreme in (cv2.erode, cv2.dilate))
        missing = np.maximum(np.maximum(low - expected, expected - high), 0) @ _MEAN > 2 * _SAME_COLOUR
        if guess is not None:
            surface = np.where(verified, surface, np.fmin(surface, guess[there]))
        refuted[inside] += seen & (distance < surface * (1 - _CLEARLY_BEFORE)) & (verified | missing)
    evidence = Evidence(*np.zeros((2, *among.shape), np.float32))
    evidence.matched[at], evidence.refuted[at] = np.clip(matched, -1, 1) * _texture(photo)[at], refuted > 0
    return evidence


def _gain(photo: Photo, stereo: DepthPrior, other: Photo, theirs: DepthPrior) -> Array:
    """How much brighter each channel of `other` is, going by verified points."""
    at = tuple(each * 8 for each in np.nonzero(stereo.trust[::8, ::8] == VERIFIED))
    inside, there, distance = sightings(other.camera, _lift(photo, stereo.depth, at))
    seen = np.abs(theirs.depth[there] - distance) < _SAME_SURFACE * distance
    ratios = (other.pixels[there] + np.float32(1)) / (photo.pixels[at][inside] + np.float32(1))
    return np.median(ratios[seen], axis=0) if seen.any() else np.ones(3, np.float32)


def _lift(photo: Photo, depth: Array, at: tuple[Array, ...]) -> Array:
    return photo.camera.unproject(np.column_stack(at[::-1]) + 0.5, depth[at])
