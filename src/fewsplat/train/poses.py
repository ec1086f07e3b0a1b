"""Small corrections to the cameras, found along with the Gaussians."""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.train.adam import PhotoValues

NOISE = 0.003
"""The gradient, per pixel of movement, below which steps shrink with it. The Gaussians can follow the
cameras a long way at no cost, and plain Adam would walk that way at full speed."""


class Poses:
    """For each camera, in world axes: a turn about its own centre, as an axis-angle, and a shift.

    If `anchored`, whatever the corrections have in common is removed, so the cameras keep their world
    frame and scale.
    """

    def __init__(self, cameras: Sequence[Camera], anchored: bool = True) -> None:
        self.parameters = PhotoValues(len(cameras), 6)
        self._cameras, self._anchored = cameras, anchored
        centres = np.array([camera.centre for camera in cameras])
        spread = centres - centres.mean(axis=0)
        self._growth = spread / max(float(np.linalg.norm(spread)), 1e-12)

    def camera(self, photo: int) -> Camera:
        (turn, shift), start = self.parameters.values[photo].reshape(2, 3), self._cameras[photo]
        rotation = start.rotation @ from_axis_angle(turn)
        return start.posed(rigid(rotation, -rotation @ (start.centre + shift)))

    def gradient(self, photo: int, d_pose: Array, d_centre: Array) -> Array:
        """That of a camera's turn and shift, from those of its top three rows and of its centre."""
        camera = self.camera(photo)
        spin = camera.rotation.T @ (d_pose[:, :3] - np.outer(d_pose[:, 3], camera.centre))
        return np.concatenate([(spin - spin.T)[[2, 0, 1], [1, 2, 0]], d_centre - d_pose[:, 3] @ camera.rotation])

    def update(self, photo: int, d_pose: Array, d_centre: Array, rate: float) -> None:
        """`rate` is in pixels, for a scene at depth 1."""
        focal = self._cameras[photo].fx
        self.parameters.update(photo, self.gradient(photo, d_pose, d_centre) / focal, rate / focal, NOISE)
        if self._anchored:
            values = self.parameters.values
            values -= values.mean(axis=0)
            values[:, 3:] -= self._growth * np.sum(values[:, 3:] * self._growth)
