"""Keeping the background's guessed depth out of the other cameras' way.

Cameras that face each other share no wall, so a wall's depth is a guess, and may stand before another camera's lens.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Capture
from fewsplat.depth.prior import PROPOSED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.scene.flight import flight
from fewsplat.scene.scene import Scene
from fewsplat.train.space import FreeSpace
from fewsplat.train.workspace import Workspace

CLEAR = 0.75  # the share of the way to its own depth, guessed or not, in which a camera sees nothing
_PUSH, _PUSHES = 1.08, 24
_MIDDLE = 0.3  # the share of that cone, at its tip, that is left to the subject
_SIDE, _STOPS = 64, 24


def facing(cameras: Sequence[Camera]) -> bool:
    """Whether any two look more than a right angle apart."""
    ahead = np.array([camera.rotation[2] for camera in cameras])
    return bool((ahead @ ahead.T).min() < 0)


def cleared(plates: Capture, priors: Sequence[DepthPrior], fit: Callable[[list[DepthPrior]], Scene]) -> Scene:
    """What `fit` makes of the priors once each guess has moved back along its ray until it is in nobody's way."""
    cameras, limits = [plate.camera for plate in plates.photos], [CLEAR * _nearest(prior.depth) for prior in priors]
    free, room = FreeSpace(cameras, limits), np.median([np.quantile(limit, 0.02) for limit in limits])
    space = Workspace.around(plates.photos, priors)
    path = flight(cameras, space.unit)
    stops = np.array([camera.centre for camera in path[: len(path) // 2 : len(path) // (2 * _STOPS)]])

    def on_path(points: Array) -> Array:
        """Viewers fly from camera to camera, and need a clear cone from there to the middle of the scene."""
        found = np.zeros(len(points), bool)
        points = (points - space.centre).astype(np.float32)
        squares = np.square(points).sum(axis=1)
        for stop in (stops - space.centre).astype(np.float32):
            along = points @ stop
            share = (along / (stop @ stop)).clip(_MIDDLE, 1)
            found |= squares - share * (2 * along - share * (stop @ stop)) < np.square(share * room)
        return found

    def pushed(camera: Camera, prior: DepthPrior) -> DepthPrior:
        depth, (y, x) = prior.depth.copy(), np.nonzero(prior.trust == PROPOSED)
        for _ in range(_PUSHES):
            points = camera.unproject(np.stack([x, y], axis=1) + 0.5, depth[y, x])
            exposed = free.holds(points) | on_path(points)
            y, x = y[exposed], x[exposed]
            depth[y, x] *= _PUSH
        return replace(prior, depth=depth)

    scene = fit(list(map(pushed, cameras, priors)))
    solid = len(scene.foreground)
    fog = solid + np.flatnonzero(on_path(scene.gaussians.means[solid:] + scene.origin))
    gaussians = scene.gaussians[np.delete(np.arange(len(scene.gaussians)), fog)]
    return replace(scene, gaussians=gaussians, backdrop=len(gaussians) - solid)


def _nearest(depth: Array) -> Array:
    """A coarse map of the least depth nearby. Where the background never showed, it is that of the surroundings."""
    if not depth.any():
        return depth
    cell = max(depth.shape) // _SIDE + 1
    near = cv2.erode(np.where(depth > 0, depth, np.inf), np.ones((2 * cell + 1,) * 2, np.uint8))[::cell, ::cell].copy()
    while (unknown := np.isinf(near)).any():
        near[unknown] = cv2.erode(near, np.ones((3, 3), np.uint8))[unknown]
    return near
