"""Depth for what stereo cannot match: a thing that moves lies within its outline in every camera."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings
from fewsplat.poses.upright import upright

CLEARANCE = 0.1  # of the background's depth, which may be that much off
_NEARER = np.geomspace(1, 0.15, 96, dtype=np.float32)
_RELIEF = 7  # of those steps: how far a body may stand out from its plane
_FAR = 0.5  # the share of an outline that must be in free space to bring a body e times nearer
SEEN = 0.6  # what another camera's outline counts for a place, where its free space counts 1 against
_ASIDE = 1 + 0.012 * np.array([sign * step for step in range(1, 13) for sign in (1, -1)], np.float32)


class Hull:
    """For each camera: the `regions` that may be moving, and the background's depth; 0 where it is masked."""

    def __init__(self, cameras: Sequence[Camera], regions: Sequence[Array], depths: Sequence[Array]) -> None:
        self._views = list(zip(cameras, regions, depths, strict=True))
        level = upright([camera.cam_from_world for camera in cameras], np.zeros((1, 3)))[0][0]
        self._down = cameras[0].rotation.T @ level[:3, 1]

    def votes(self, index: int, pixels: Array, depths: Array) -> tuple[Array, Array]:
        """For a camera's pixels (N, 2) at depths (..., N): how many others see motion there, and nothing."""
        own = self._views[index][0]
        rays = (own.unproject(pixels, np.ones(len(pixels))) - own.centre).astype(np.float32)
        points = (rays * depths[..., None] + own.centre).astype(np.float32).reshape(-1, 3)
        moving, empty = np.zeros((2, len(points)), np.int8)
        for camera, region, background in self._views[:index] + self._views[index + 1 :]:
            inside, at, z = sightings(camera, points)
            moving[inside] += region[at] & (z < background[at])
            empty[inside] += ~region[at] & (z < (1 - CLEARANCE) * background[at])
        return moving.reshape(depths.shape), empty.reshape(depths.shape)

    def standing(self, index: int, pixels: Array, behind: Array) -> Array:
        """Depths that stand the pixels upright where the outlines agree best.

        Where they say nothing, it is as far as the background `behind` allows, which puts feet on the floor.
        """
        camera = self._views[index][0]
        rays = camera.unproject(pixels, np.ones(len(pixels))) - camera.centre
        ahead = rays.mean(axis=0)
        ahead -= 0.9 * (ahead @ self._down) * self._down  # not wholly, or a camera that looks down has no plane
        shape = 1 / np.maximum(rays @ ahead, 0.2 * np.median(rays @ ahead))
        shape *= np.quantile(np.minimum(behind / shape, 1e3), 0.03)
        some = slice(None, None, len(pixels) // 200 + 1)
        moving, empty = self.votes(index, pixels[some], _NEARER[:, None] * shape[some])
        empty = cv2.erode((empty > 0).view(np.uint8), np.ones((_RELIEF, 1), np.uint8))
        scores = (SEEN * moving - empty).mean(axis=1) + _FAR * np.log(_NEARER)
        return shape * _NEARER[scores.argmax()]

    def inside(self, index: int, pixels: Array, depths: Array) -> Array:
        """The depths, or the nearest ones that no camera sees through; 0 where there are none."""
        depths = depths.copy()
        wrong = np.flatnonzero(self.votes(index, pixels, depths)[1])
        tried = _ASIDE[:, None] * depths[wrong]
        fits = self.votes(index, pixels[wrong], tried)[1] == 0
        depths[wrong] = tried[fits.argmax(axis=0), np.arange(len(wrong))] * fits.any(axis=0)
        return depths
