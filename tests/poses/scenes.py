"""Unposed photos with known cameras, and the measures of a solution."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import raycast

from fewsplat.capture.decode import guessed_camera
from fewsplat.capture.photo import Capture, Photo
from fewsplat.geometry.camera import Camera, look_at
from fewsplat.poses.rigid import degrees_between

SPOTS = (
    ((-1.0, -0.4, -3.9), (0.2, 0.1, 0)),
    ((0.0, -1.2, -3.4), (-0.3, 0.4, 0)),
    ((1.1, -0.5, -4.2), (0.3, 0.3, 0)),
    ((0.4, -0.1, -4.4), (0.0, -0.1, 0)),
)
"""Where each camera is and what it faces. A plain orbit would leave the focal length open."""


@cache
def view(index, focal=260.0, seed=0, size=(256, 192)):
    pose = look_at(*map(np.array, SPOTS[index]), np.array([0.0, 1, 0]))
    return raycast.cast(Camera(*size, focal, focal, size[0] / 2, size[1] / 2, pose), seed, f"{index}.png")


def views(count=3):
    return [view(index) for index in range(count)]


def photo(view, **changes):
    pixels = changes.get("pixels", view.pixels)
    return replace(Photo(view.name, pixels, guessed_camera(pixels.shape[1::-1])), **changes)


def unposed(*photos):
    return Capture(tuple(each if isinstance(each, Photo) else photo(each) for each in photos), posed=False)


def rotation_error(found, true):
    """The largest over pairs, in degrees. Both are sequences of things with a camera."""
    pairs = combinations([a.camera.rotation.T @ b.camera.rotation for a, b in zip(found, true, strict=True)], 2)
    return max(degrees_between(*pair) for pair in pairs)


def focal_error(found, true):
    return max(abs(a.camera.fx / b.camera.fx - 1) for a, b in zip(found, true, strict=True))


def shape_error(found, true):
    """How far the ratios of the distances between cameras are off."""
    ours, theirs = (
        np.array([np.linalg.norm(a.camera.centre - b.camera.centre) for a, b in combinations(each, 2)])
        for each in (found, true)
    )
    return np.ptp(np.log(ours / theirs))
