"""Small corrections to the cameras, found along with the Gaussians."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.kernels.vectors import Matrix, Vector, apply, mix, plus, product, scaled, transposed
from fewsplat.raster.projection import rotation
from fewsplat.train.adam import PhotoValues

NOISE = 0.003
"""The gradient, per pixel of movement, below which steps shrink with it. The Gaussians can follow the
cameras a long way at no cost, and plain Adam would walk that way at full speed."""


def corrected(start: Matrix, centre: Vector, turn: Vector, shift: Vector) -> tuple[Matrix, Vector, Vector]:
    """A camera's rotation, translation and centre after a correction. Operators only, for both devices."""
    turned, centre = product(start, rotation((2.0, turn[0], turn[1], turn[2]))), plus(centre, shift)
    return turned, scaled(-1.0, apply(turned, centre)), centre


def corrected_backward(turned: Matrix, centre: Vector, d_pose: Any, d_centre: Vector) -> tuple[Vector, Vector]:
    """Gradients of the turn and the shift, from those of the pose's top three rows and of the centre."""
    back, (a, b, c) = transposed(turned), d_pose
    spin = product(back, (mix(1.0, a, -a[3], centre), mix(1.0, b, -b[3], centre), mix(1.0, c, -c[3], centre)))
    d_turn = spin[2][1] - spin[1][2], spin[0][2] - spin[2][0], spin[1][0] - spin[0][1]
    return d_turn, mix(1.0, d_centre, -1.0, apply(back, (a[3], b[3], c[3])))


def anchor(values: Any, growth: Any) -> None:
    """Take from an array or tensor of corrections what they have in common, and any change of scale."""
    values -= values.mean(0)
    values[:, 3:] -= growth * (values[:, 3:] * growth).sum()


class Poses:
    """For each camera, in world axes: a turn about its own centre, in radians while it is small, and a shift.

    If `anchored`, whatever the corrections have in common is removed, so the cameras keep their world
    frame and scale.
    """

    def __init__(self, cameras: Sequence[Camera], anchored: bool = True) -> None:
        self.parameters = PhotoValues(len(cameras), 6)
        self.cameras, self.anchored = cameras, anchored
        centres = np.array([camera.centre for camera in cameras])
        spread = centres - centres.mean(axis=0)
        self.growth = spread / max(float(np.linalg.norm(spread)), 1e-12)

    def camera(self, photo: int) -> Camera:
        (turn, shift), start = self.parameters.values[photo].reshape(2, 3).tolist(), self.cameras[photo]
        turned, translation, _ = corrected(start.rotation.tolist(), start.centre.tolist(), turn, shift)
        return start.posed(rigid(np.array(turned), np.array(translation)))

    def gradient(self, photo: int, d_pose: Array, d_centre: Array) -> Array:
        camera = self.camera(photo)
        parts = (part.tolist() for part in (camera.rotation, camera.centre, d_pose, d_centre))
        return np.ravel(corrected_backward(*parts))

    def update(self, photo: int, d_pose: Array, d_centre: Array, rate: float) -> None:
        """`rate` is in pixels, for a scene at depth 1."""
        focal = self.cameras[photo].fx
        self.parameters.update(photo, self.gradient(photo, d_pose, d_centre) / focal, rate / focal, NOISE)
        if self.anchored:
            anchor(self.parameters.values, self.growth)
