"""The frame that the browser works in: upright, centred on the scene, and the same size for every scene."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, look_at, rigid

DISTANCE = 4.0
"""From the first viewpoint to the stage's centre."""


@dataclass(frozen=True, eq=False)
class Stage:
    """On the stage, x is the first viewpoint's right, y is down and z is ahead."""

    centre: Array  # in the world
    axes: Array  # (3, 3); its rows are the stage's axes in the world
    unit: float  # world units in one of the stage's

    @classmethod
    def before(cls, camera: Camera, down: Array, distance: float) -> Self:
        ahead = camera.rotation[2] - 0.01 * camera.rotation[1]  # a camera may look straight down
        axes = look_at(np.zeros(3), ahead - (ahead @ down) * down, down)[:3, :3]
        return cls(camera.centre + distance * camera.rotation[2], axes, distance / DISTANCE)

    def from_world(self, points: Array) -> Array:
        return (points - self.centre) @ self.axes.T / self.unit

    def to_world(self, points: Array) -> Array:
        return self.unit * np.asarray(points) @ self.axes + self.centre

    def camera(self, position: Array, stage_from_cam: Array, fov: float, width: int, height: int) -> Camera:
        """The world's camera for one on the stage; `fov` is vertical, in radians."""
        rotation, focal = stage_from_cam.T @ self.axes, height / 2 / np.tan(fov / 2)
        pose = rigid(rotation, -rotation @ self.to_world(position))
        return Camera(width, height, focal, focal, width / 2, height / 2, pose)


def vertical_fov(camera: Camera) -> float:
    return float(2 * np.arctan(camera.height / 2 / camera.fy))
