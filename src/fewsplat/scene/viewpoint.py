"""Where a viewer starts, and which way is down."""

from typing import TYPE_CHECKING

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, look_at
from fewsplat.poses.upright import upright

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene


def viewpoints(scene: "Scene") -> tuple[list[Camera], Array, float]:
    """Cameras to start from, the world's downward direction, and how far ahead of a camera to orbit about.

    A scene without cameras is taken to have y down, as 3DGS files mostly do, and is seen whole.
    """
    if scene.shots:
        cameras = [shot.camera for shot in scene.shots]
        ahead = np.array([camera.centre + scene.unit * camera.rotation[2] for camera in cameras])
        level = upright([camera.cam_from_world for camera in cameras], ahead)[0][0]
        return cameras, cameras[0].rotation.T @ level[:3, 1], scene.unit
    middle, down = np.median(scene.gaussians.means, axis=0) + scene.origin, np.array([0.0, 1, 0])
    offset = scene.unit * np.array([0, -0.8, -4])
    camera = Camera(800, 600, 700, 700, 400, 300, look_at(middle + offset, middle, down))
    return [camera], down, float(np.linalg.norm(offset))
