"""Finding a test photo's pose in a frozen scene. This reads the test photo, and scores must say so."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.evaluate.metrics import ssim
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.geometry.rotations import from_axis_angle
from fewsplat.kernels.memory import zeros
from fewsplat.scene.scene import Scene
from fewsplat.train.photometric import Photometric
from fewsplat.train.poses import Poses
from fewsplat.train.view import View

_FLOW_ROUNDS, _STEPS = 3, 30


def align(scene: Scene, photo: Photo, starts: Sequence[Camera]) -> Camera:
    """The camera near one of `starts` from which the scene looks most like the photo."""

    def likeness(camera: Camera) -> float:
        return ssim(scene.render(camera).pixels, photo.pixels, photo.mask)

    best = max([*starts, *(_by_flow(scene, photo, start) for start in starts)], key=likeness)
    return _by_gradient(scene, photo, _by_flow(scene, photo, best))


def _by_flow(scene: Scene, photo: Photo, camera: Camera) -> Camera:
    """Optical flow from the render to the photo, and the render's depth, give a pose by PnP. It reaches far."""
    tracker = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    wanted, grid = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY), camera.pixel_centres()
    for _ in range(_FLOW_ROUNDS):
        render = scene.render(camera)
        flow = tracker.calc(cv2.cvtColor(render.pixels, cv2.COLOR_RGB2GRAY), wanted, np.zeros_like(grid, np.float32))
        used = np.zeros(wanted.shape, bool)
        used[4::8, 4::8] = render.alpha[4::8, 4::8] > 0.9
        used &= True if photo.mask is None else photo.mask
        if used.sum() < 12:
            break
        points = camera.posed(np.eye(4)).unproject(grid[used], render.depth[used])
        found, turn, shift, _ = cv2.solvePnPRansac(
            points, grid[used] + flow[used], camera.intrinsics, np.zeros(4), iterationsCount=300, reprojectionError=1.5
        )
        if found:
            camera = camera.posed(rigid(from_axis_angle(turn[:, 0]), shift[:, 0]) @ camera.cam_from_world)
    return camera


def _by_gradient(scene: Scene, photo: Photo, camera: Camera) -> Camera:
    """Adam on the training loss; the best pose seen."""
    renderer, view, compare = scene.renderer, View.of(0, replace(photo, camera=camera)), Photometric()
    pivot = camera.centre + scene.unit * camera.rotation[2]
    poses, d_splats = Poses([camera.rebased(pivot, scene.unit)], anchored=False), renderer.splats.zeros_like()
    tried = []
    for step in range(_STEPS):
        camera = poses.camera(0).rebased(-pivot / scene.unit, 1 / scene.unit)
        image = renderer.planes(camera.rebased(scene.origin))
        d_image = zeros(image.shape)
        tried.append((compare(image, view, d_image), camera))
        d_pose = renderer.rasteriser.backward(d_image, d_splats)
        d_pose[:, :3] -= np.outer(d_pose[:, 3], pivot - scene.origin)
        d_pose[:, 3] *= scene.unit
        poses.update(0, d_pose, np.zeros(3), 0.15 * 0.2 ** (step / _STEPS))
    return min(tried, key=lambda pair: pair[0])[1]
