"""Photos taken on different days: where each shows sky, and where something that is not in the scene."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.scene.lighting.sky import Compass, fit_sky
from fewsplat.train.exposure import measure_gains
from fewsplat.train.lighting.blank import WITNESSES
from fewsplat.train.lighting.clutter import blurred, find_clutter, open_ground, wide_blanks, without_ghosts
from fewsplat.train.lighting.skyline import find_skies


class Collection:
    """`photos` are blurred where they show clutter, and `priors` hold neither sky nor passers-by."""

    def __init__(self, photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> None:
        cameras = [photo.camera for photo in photos]
        compass = Compass.of(cameras)
        self.skies = find_skies(photos, priors, compass)
        pairs = list(zip(photos, self.skies, strict=True))
        self.compass = replace(compass, skyline=min(compass.lowest(sky, photo.camera) for photo, sky in pairs))
        self.surfaces = [~sky if photo.mask is None else ~sky & photo.mask for photo, sky in pairs]
        self.sky_maps = [fit_sky(photo, sky, self.compass) for photo, sky in pairs]
        self.priors = without_ghosts(cameras, list(map(_on_surfaces, priors, self.skies)))
        self.clutter = list(map(np.multiply, find_clutter(photos, self.priors, self.compass), self.surfaces))
        grounds = (open_ground(camera, prior, compass) for camera, prior in zip(cameras, self.priors, strict=True))
        self.photos = list(map(blurred, photos, self.clutter, grounds))
        self._leeway = list(map(_leeway, photos, self.priors, self.clutter))
        self.log_gains = measure_gains(photos, self.priors)
        self.state = {f"transient.{i}": np.zeros_like(sky) for i, sky in enumerate(self.skies)}

    def transient(self, photo: int) -> Array:
        """(H, W) bool, to read or write."""
        return self.state[f"transient.{photo}"]

    def usable(self, photo: int) -> Array:
        """The pixels that show the scene."""
        return self.surfaces[photo] & ~self.transient(photo)

    def confirmed(self, photo: int, depth: Array) -> Array:
        """The pixels whose `depth`, if they have any, another photo confirms."""
        cameras, (y, x) = [p.camera for p in self.photos], np.nonzero(depth)
        points, found = (
            cameras[photo].unproject(np.stack([x, y], axis=1) + 0.5, depth[y, x]),
            np.zeros(depth.shape, bool),
        )
        for other in neighbours(cameras, photo, WITNESSES, 1.0):
            inside, at, z = sightings(cameras[other], points)
            leeway = 0.01 * self._leeway[other][at] * ~self.transient(other)[at]
            found[y[inside], x[inside]] |= np.abs(self.priors[other].depth[at] - z) < leeway * z
        return found

    def touches_sky(self, points: Array, radii: Array) -> Array:
        """Which balls cover sky in some photo, even from outside its frame."""
        touches = np.zeros(len(points), bool)
        for photo, sky in zip(self.photos, self.skies, strict=True):
            pixels, z = photo.camera.project(points)
            x, y = (nearest := pixels.clip(0, np.array(sky.shape[::-1]) - 1)).astype(int).T
            gap = np.hypot(
                cv2.distanceTransform((~sky).view(np.uint8), cv2.DIST_L2, 3)[y, x], np.hypot(*(pixels - nearest).T)
            )
            touches |= (z > 0) & (gap * z < radii * photo.camera.fx) & sky.any()
        return touches


def _leeway(photo: Photo, prior: DepthPrior, clutter: Array) -> Array:
    """How many percent from a photo's depth it confirms a surface: closely if verified, roughly on a blank wall."""
    return np.where(wide_blanks(photo) & (clutter < 0.5), np.uint8(10), np.uint8(2) * (prior.trust == VERIFIED))


def _on_surfaces(prior: DepthPrior, sky: Array) -> DepthPrior:
    """No depth in the sky, and normals smooth enough to shade with."""
    normal = cv2.GaussianBlur(prior.normal * np.where(prior.trust == VERIFIED, 1, 0.1)[..., None], (0, 0), 1.5)
    normal = normal / np.maximum(np.linalg.norm(normal, axis=2, keepdims=True), 1e-9)
    return replace(prior, depth=prior.depth * ~sky, trust=prior.trust * ~sky, normal=normal.astype(np.float32))
