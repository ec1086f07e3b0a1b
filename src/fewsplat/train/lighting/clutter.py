"""Where photos look at one place and no two agree on a surface: mostly ground, under crowds."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import neighbours, sightings
from fewsplat.scene.lighting.sky import HORIZON, Compass
from fewsplat.train.lighting.blank import SMOOTH, WITNESSES, Patches, density, likelier, sampled, shrunk, smoothed

GAP = 0.04  # of a photo's long side: the widest hole in verified depth that keeps its detail
ACROSS, DOWN = 0.25, 0.04  # and the reach of the blur in wider ones. Ground changes with distance, crowds sideways too


def without_ghosts(cameras: Sequence[Camera], priors: Sequence[DepthPrior]) -> list[DepthPrior]:
    """Two passers-by can match by chance. More photos then see through that place than see a surface there."""
    known = [prior.depth * (prior.trust == VERIFIED) for prior in priors]
    clear, kept = [cv2.erode(depth, np.ones((3, 3), np.uint8)) for depth in known], []
    for index, (camera, prior) in enumerate(zip(cameras, priors, strict=True)):
        points = camera.unproject(camera.pixel_centres(), prior.depth).astype(np.float32).reshape(-1, 3)
        votes = np.zeros(len(points), np.int8)
        for other in neighbours(cameras, index, WITNESSES, 1.0):
            inside, at, z = sightings(cameras[other], points)
            votes[inside] += (np.abs(known[other][at] - z) < 0.02 * z).view(np.int8) - (clear[other][at] > 1.05 * z)
        real = votes.reshape(prior.depth.shape) >= 0
        kept.append(replace(prior, depth=prior.depth * real, trust=prior.trust * real))
    return kept


def find_clutter(photos: Sequence[Photo], priors: Sequence[DepthPrior], compass: Compass) -> list[Array]:
    """For each photo, (H, W) from 0 to 1. Above people's heads, it takes two more photos and some texture."""
    cameras, found = [photo.camera for photo in photos], []
    verified = np.concatenate([_sure_points(*pair, compass) for pair in zip(photos, priors, strict=True)])
    for index, (photo, prior) in enumerate(zip(photos, priors, strict=True)):
        points = photo.camera.unproject(photo.camera.pixel_centres()[::4, ::4], prior.depth[::4, ::4])
        framed = np.zeros(points.shape[:2], np.uint8)
        for other in neighbours(cameras, index, WITNESSES, 1.0):
            framed.ravel()[sightings(cameras[other], points.reshape(-1, 3))[0]] += 1
        contested = (cv2.resize(framed, prior.depth.shape[::-1]) > 1) & ~wide_blanks(photo)
        found.append(_unconfirmed(photo.camera, verified) * (contested | (compass.elevations(photo.camera) < HORIZON)))
    return found


def open_ground(camera: Camera, prior: DepthPrior, compass: Compass) -> Array:
    """The verified pixels under the horizon, if they are most of them; otherwise none."""
    low = compass.elevations(camera) < HORIZON
    ground = low & (prior.trust == VERIFIED)
    return ground & (2 * ground.sum() > low.sum())


def blurred(photo: Photo, clutter: Array, ground: Array) -> Photo:
    """A crowd that hides the ground in every photo leaves nothing to compare with, so it is evened out.

    Near open `ground`, it takes that ground's colour.
    """
    weighted = np.dstack([photo.pixels, np.ones_like(clutter)]) * (clutter + np.float32(10) * ground)[..., None]
    small = cv2.resize(weighted, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
    small = cv2.GaussianBlur(small, (0, 0), ACROSS * max(small.shape), sigmaY=DOWN * max(small.shape))
    soft = cv2.resize(small, clutter.shape[::-1])
    change = clutter[..., None] * (soft[..., :3] / np.maximum(soft[..., 3:], 1e-9) - photo.pixels)
    return replace(photo, pixels=np.rint(photo.pixels + change).clip(0, 255).astype(np.uint8))


def _square(camera: Camera, share: float) -> Array:
    return np.ones((round(max(camera.width, camera.height) * share) | 1,) * 2, np.uint8)


def wide_blanks(photo: Photo) -> Array:
    """Wide patches with nothing for stereo to match, and the shadows' edges on them."""
    smooth, gap = (smoothed(photo)[1] < SMOOTH).view(np.uint8), _square(photo.camera, GAP)
    return cv2.morphologyEx(cv2.morphologyEx(smooth, cv2.MORPH_OPEN, gap), cv2.MORPH_CLOSE, gap) > 0


def _sure_points(photo: Photo, prior: DepthPrior, compass: Compass) -> Array:
    """Verified depth, without the specks that chance matches leave; and more of the same ground.

    Beside open ground, the rest may only lack a second photo, or be behind somebody in it.
    """
    verified, ground = prior.trust == VERIFIED, open_ground(photo.camera, prior, compass)
    sure = verified & (density(verified, 4) > 0.6)
    if ground.any():
        low, (_, change, reach) = compass.elevations(photo.camera) < HORIZON, smoothed(photo)
        blanks = Patches(shrunk(change < SMOOTH, reach))
        # The foot of a blank wall is unlike the ground too, but the wall goes on up.
        strange = likelier(photo.pixels, low & ~verified, ground) & ~blanks.pixels(blanks.share(low) < 0.8)
        sure |= low & (density(strange, len(_square(photo.camera, GAP)) // 2) < 0.5)
    return sampled(photo.camera, prior.depth * sure)


def _unconfirmed(camera: Camera, points: Array) -> Array:
    """(H, W) from 0, near where more than a speck of the verified points falls, to 1."""
    near, gap, rim = np.zeros((camera.height, camera.width), np.uint8), _square(camera, GAP), _square(camera, GAP / 3)
    near[sightings(camera, points[:: len(points) // 500_000 + 1])[1]] = 1
    _, patches, stats, _ = cv2.connectedComponentsWithStats(cv2.morphologyEx(near, cv2.MORPH_CLOSE, gap))
    wide = (stats[:, cv2.CC_STAT_AREA] > gap.size)[patches.astype(np.intp)] & (patches > 0)
    return cv2.blur(np.float32(1) - cv2.dilate(wide.view(np.uint8), rim), rim.shape)
