"""Small corrections to the cameras, found along with the Gaussians."""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.train.adam import PhotoValues


class Poses:
    """Each camera sees the world turned about its origin and shifted: an axis-angle and a translation.

    With the origin inside the scene, the two hardly stand in for each other. If `anchored`, whatever the
    corrections have in common is removed, so the cameras keep their world frame and scale.
    """

    def __init__(self, cameras: Sequence[Camera], anchored: bool = True) -> None:
        self.parameters = PhotoValues(len(cameras), 6)
        self._cameras, self._anchored = cameras, anchored
        centres = np.array([camera.centre for camera in cameras])
        spread = centres - centres.mean(axis=0)
        self._centres, self._growth = centres, spread / max(float(np.linalg.norm(spread)), 1e-12)

    def camera(self, photo: int) -> Camera:
        turn, shift = self.parameters.values[photo].reshape(2, 3)
        start = self._cameras[photo]
        return start.posed(start.cam_from_world @ rigid(from_axis_angle(turn), shift))

    def update(self, photo: int, d_pose: Array, d_centre: Array, rate: float) -> None:
        """Step on the gradients of that camera's top three rows and of its centre."""
        camera, start = self.camera(photo), self._cameras[photo]
        d_rotation = d_pose[:, :3] - np.outer(camera.translation, d_centre)
        d_translation = d_pose[:, 3] - camera.rotation @ d_centre
        spin = start.rotation.T @ d_rotation @ camera.rotation.T @ start.rotation
        d_turn = (spin - spin.T)[[2, 0, 1], [1, 2, 0]]
        self.parameters.update(photo, np.concatenate([d_turn, start.rotation.T @ d_translation]), rate)
        if self._anchored:
            values = self.parameters.values
            values -= values.mean(axis=0)
            moves = np.cross(values[:, :3], self._centres) + values[:, 3:]
            values[:, 3:] -= self._growth * np.sum(moves * self._growth)
