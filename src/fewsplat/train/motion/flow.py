"""Velocities to start from: each camera's optical flow, joined in three dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from fewsplat.capture.rig.recording import Frame
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings

_SAME = 0.04  # a point within this share of a camera's depth is what that camera sees
_RESTING = 0.02  # the weight, against one camera's, of standing still


@dataclass(frozen=True, eq=False)
class Flow:
    camera: Camera
    depth: Array  # (H, W); 0 where nothing moves
    speed: Array  # (H, W, 2) pixels a frame

    @classmethod
    def of(cls, frame: Frame, neighbours: Sequence[Frame], depth: Array) -> Self:
        """The mean of the flows to the camera's frames before and after."""
        solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        solver.setFinestScale(1)
        here, *others = (cv2.cvtColor(f.photo.pixels, cv2.COLOR_RGB2GRAY) for f in (frame, *neighbours))
        speed = np.zeros((*depth.shape, 2), np.float32)
        for neighbour, other in zip(neighbours, others, strict=True) if min(depth.shape) >= 32 else ():
            speed += solver.calc(here, other, None) / ((neighbour.time - frame.time) * len(others))  # type: ignore[call-overload]
        return cls(frame.photo.camera, depth, speed)


def velocities(points: Array, flows: Sequence[Flow]) -> Array:
    """(N, 3) for each frame, by least squares over the cameras that see each point."""
    normal, pull = np.tile(_RESTING * np.eye(3), (len(points), 1, 1)), np.zeros((len(points), 3))
    for flow in flows:
        c = flow.camera
        inside, (y, x), z = sightings(c, points)
        seen = np.abs(flow.depth[y, x] - z) < _SAME * z
        inside, y, x, z = inside[seen], y[seen], x[seen], z[seen]
        for axis, (place, focal) in enumerate([(x + 0.5 - c.cx, c.fx), (y + 0.5 - c.cy, c.fy)]):
            across = c.rotation[axis] - (place / focal)[:, None] * c.rotation[2]
            normal[inside] += across[:, :, None] * across[:, None]
            pull[inside] += across * (flow.speed[y, x, axis] * z / focal)[:, None]
    return np.linalg.solve(normal, pull[..., None])[..., 0]
