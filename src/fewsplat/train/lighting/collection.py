"""Photos taken on different days: where each shows sky, and where something that is not in the scene."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.scene.lighting.sky import HORIZON, Compass, fit_sky
from fewsplat.train.exposure import measure_gains
from fewsplat.train.lighting.skyline import find_skies

GAP = 0.04  # of a photo's long side: the widest hole in verified depth that keeps its detail
BLUR = 0.05  # and the reach of the blur in wider ones


class Collection:
    """Clutter is where other photos look too, yet no two agree on a surface. `photos` are blurred there."""

    def __init__(self, photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> None:
        compass = Compass.of([photo.camera for photo in photos])
        self.skies = find_skies(photos, priors, compass)
        pairs = list(zip(photos, self.skies, strict=True))
        self.compass = replace(compass, skyline=min(compass.lowest(sky, photo.camera) for photo, sky in pairs))
        self.surfaces = [~sky if photo.mask is None else ~sky & photo.mask for photo, sky in pairs]
        self.sky_maps = [fit_sky(photo, sky, self.compass) for photo, sky in pairs]
        self.priors = list(map(_on_surfaces, priors, self.skies))
        points = np.concatenate(list(map(_verified_points, photos, self.priors)))
        self.clutter = [
            _unconfirmed(photo, points) * (self.surfaces[index] & self._contested(photos, index))
            for index, photo in enumerate(photos)
        ]
        self.photos = list(map(_blurred, photos, self.clutter))
        self.log_gains = measure_gains(photos, self.priors)
        self.state = {f"transient.{i}": np.zeros_like(sky) for i, sky in enumerate(self.skies)}

    def _contested(self, photos: Sequence[Photo], index: int) -> Array:
        """The pixels at the height of people, and those that two other photos look at."""
        camera, depth = photos[index].camera, self.priors[index].depth
        points = camera.unproject(camera.pixel_centres()[::4, ::4], depth[::4, ::4])
        framed = np.zeros(points.shape[:2], np.uint8)
        for other in neighbours([photo.camera for photo in photos], index, 12, 1.0):
            framed.ravel()[sightings(photos[other].camera, points.reshape(-1, 3))[0]] += 1
        return (cv2.resize(framed, depth.shape[::-1]) > 1) | (self.compass.elevations(camera) < HORIZON)

    def transient(self, photo: int) -> Array:
        """(H, W) bool, to read or write."""
        return self.state[f"transient.{photo}"]

    def usable(self, photo: int) -> Array:
        """The pixels that show the scene."""
        return self.surfaces[photo] & ~self.transient(photo)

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


def _verified_points(photo: Photo, prior: DepthPrior) -> Array:
    """A sample of them, without the specks that chance matches leave."""
    dense = cv2.blur((prior.trust == VERIFIED).astype(np.float32), (9, 9)) > 0.6
    y, x = (2 * index for index in np.nonzero((dense & (prior.trust == VERIFIED))[::2, ::2]))
    return photo.camera.unproject(np.stack([x, y], axis=1) + 0.5, prior.depth[y, x]).astype(np.float32)


def _unconfirmed(photo: Photo, points: Array) -> Array:
    """(H, W) from 0, near where the verified points fall, to 1."""
    near = np.zeros(photo.pixels.shape[:2], np.uint8)
    near[sightings(photo.camera, points[:: len(points) // 500_000 + 1])[1]] = 1
    gap, rim = (np.ones((round(max(near.shape) * share) | 1,) * 2, np.uint8) for share in (GAP, GAP / 3))
    closed = cv2.dilate(cv2.morphologyEx(near, cv2.MORPH_CLOSE, gap), rim)
    return cv2.blur(np.float32(1) - closed, rim.shape)


def _blurred(photo: Photo, clutter: Array) -> Photo:
    """A crowd that hides the ground in every photo leaves nothing to compare with, so it is smeared away."""
    weighted = np.dstack([photo.pixels, np.ones_like(clutter)]) * clutter[..., None]
    small = cv2.resize(weighted, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    soft = cv2.resize(cv2.GaussianBlur(small, (0, 0), BLUR * max(small.shape)), clutter.shape[::-1])
    change = clutter[..., None] * (soft[..., :3] / np.maximum(soft[..., 3:], 1e-9) - photo.pixels)
    return replace(photo, pixels=np.rint(photo.pixels + change).clip(0, 255).astype(np.uint8))


def _on_surfaces(prior: DepthPrior, sky: Array) -> DepthPrior:
    """No depth in the sky, and normals smooth enough to shade with."""
    normal = cv2.GaussianBlur(prior.normal * np.where(prior.trust == VERIFIED, 1, 0.1)[..., None], (0, 0), 1.5)
    normal = normal / np.maximum(np.linalg.norm(normal, axis=2, keepdims=True), 1e-9)
    return replace(prior, depth=prior.depth * ~sky, trust=prior.trust * ~sky, normal=normal.astype(np.float32))
