"""Choosing a video's frames: evenly spread in how far the view has changed, and each the sharpest nearby."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array

FEWEST, MOST = 12, 40
# Changes of view are in long sides of the picture.
_SPACING = 0.1  # wanted between chosen frames
_LEAST = 0.01  # below this, two frames are the same view
_LEG = 0.03  # change is measured from an anchor frame until it reaches this, so that shake does not add up
_PARALLAX_WEIGHT = 3  # only parallax measures depth, so it counts for more than a pan
_ENDS = 0.04  # the first and last frames chosen lie within this share of the clip from its ends


@dataclass(frozen=True, eq=False)
class Trail:
    """What `measure` knows after a frame."""

    picture: Array | None = None
    points: Array = field(default_factory=lambda: np.empty((0, 2), np.float32))  # (N, 2) corners in it
    anchor: Array = field(default_factory=lambda: np.empty((0, 2), np.float32))  # the same in the anchor frame
    travelled: float = 0.0  # up to the anchor frame


def choose(rows: Array) -> list[int]:
    """Positions among the rows of `measure`."""
    times, sharpness, travel = rows[:, 0], rows[:, 1], np.maximum.accumulate(rows[:, 2])
    count = int(np.clip(travel[-1] / _SPACING + 1, FEWEST, MOST))
    count = max(2, min(count, int(travel[-1] / _LEAST) + 1))
    if len(times) <= count:
        return list(range(len(times)))
    spacing = travel[-1] / (count - 1)
    margin = _ENDS * (times[-1] - times[0])
    chosen = set()
    for slot in range(count):
        distance = np.abs(travel - slot * spacing)
        near = distance <= max(0.35 * spacing, distance.min())
        if slot in (0, count - 1):
            near &= np.abs(times - times[-1 if slot else 0]) <= margin
        chosen.add(int(np.where(near, sharpness, -1).argmax()))
    return sorted(chosen)


def measure(frames: Iterable[tuple[float, Array]], trail: Trail) -> tuple[Array, Trail]:
    """For the (time, small grey picture) that follow `trail`: (N, 3) time, sharpness and change of view in all."""
    rows, previous, points, anchor, travelled = [], trail.picture, trail.points, trail.anchor, trail.travelled
    for time, grey in frames:
        change = 0.0
        if previous is not None and len(points):
            moved, found, _ = cv2.calcOpticalFlowPyrLK(previous, grey, points, points.copy(), winSize=(15, 15))
            anchor, points = anchor[found[:, 0] > 0], moved[found[:, 0] > 0]
            change = _change(anchor, points) / max(grey.shape) if len(points) >= 8 else _LEG
        rows.append((time, cv2.Laplacian(grey, cv2.CV_32F).var(), travelled + change))
        if change >= _LEG or len(points) < 8:
            travelled += change
            corners = cv2.goodFeaturesToTrack(grey, 150, 0.01, max(grey.shape) / 40)
            anchor = points = corners[:, 0] if corners is not None and len(corners) >= 8 else points[:0]
        previous = grey
    return np.reshape(rows, (-1, 3)), Trail(previous, points, anchor, travelled)


def _change(before: Array, after: Array) -> float:
    """In pixels: how far points moved, plus the part that no turn of the camera explains."""
    shift = float(np.median(np.linalg.norm(after - before, axis=1)))
    homography, _ = cv2.findHomography(before, after, cv2.LMEDS)
    if homography is None:
        return shift
    residual = np.linalg.norm(cv2.perspectiveTransform(before[None], homography)[0] - after, axis=1)
    # Capped, because something that moves before a still camera also leaves a residual.
    return shift + _PARALLAX_WEIGHT * min(float(np.percentile(residual, 75)), shift)
