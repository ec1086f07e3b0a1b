"""The surface that a splat shows to its own cameras."""

from typing import TYPE_CHECKING

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.runtime.progress import track
from fewsplat.scene.renderer import Renderer

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

_STEEPEST = 0.15  # cosine of the view on a surface; steeper is the blend of two depths at an edge


def surface_views(scene: "Scene") -> tuple[list[Photo], list[DepthPrior]]:
    """Each camera's render and depth, without the backdrop. Cameras are relative to the scene's origin."""
    render, photos, priors = Renderer(scene.foreground, 0.01 * scene.unit), [], []
    for shot in track(scene.shots, "Rendering depth", len(scene.shots)):
        camera = shot.camera.rebased(scene.origin)
        drawn = render(camera)
        points = camera.posed(np.eye(4)).unproject(camera.pixel_centres(), drawn.depth / scene.unit)
        across, down = (cv2.Sobel(points, -1, *order, borderType=cv2.BORDER_REPLICATE) for order in ((1, 0), (0, 1)))
        normals = np.cross(down, across)
        normals /= np.maximum(np.linalg.norm(normals, axis=2, keepdims=True), 1e-30)
        facing = -(normals * points).sum(axis=2) > _STEEPEST * np.linalg.norm(points, axis=2)
        solid = facing & (drawn.alpha > 0.5)
        colours = 255 * drawn.colour / np.maximum(drawn.alpha, 0.5)[..., None]
        photos.append(Photo(shot.name, np.rint(colours).clip(0, 255).astype(np.uint8), camera))
        priors.append(DepthPrior(drawn.depth * solid, np.uint8(VERIFIED) * solid, normals.astype(np.float32)))
    return photos, priors
