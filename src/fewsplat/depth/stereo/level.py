"""All the photos at one resolution, laid out for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, floats
from fewsplat.kernels.memory import padded, zeros

MARGIN = 16
"""Unusable pixels round every picture, so that neighbours can be read without a test."""

# Where things are in a row of `Level.links`.
FORWARD, BACKWARD, LAST_X, LAST_Y, SOURCE, GAIN, LINK_SIZE = 0, 12, 24, 25, 26, 27, 30


@dataclass(frozen=True, eq=False)
class Level:
    """H and W are the same for all views, and include the margins."""

    cameras: list[Camera]
    colours: Array  # (V, H, W) int32: bytes of red, green, blue, and 1 where the pixel is usable
    quads: Array  # (V, H, W) int32: grey bytes of the pixel and its right, lower and lower right neighbours
    planes: Array  # (V, 3, H, W) float32: see `formulas`; inverse depth 0 is unknown

    @classmethod
    def of(cls, photos: Sequence[Photo], long_side: float) -> "Level":
        """`photos`, shrunk where they are larger than `long_side`, with no planes yet."""
        cameras = [_shrunk(photo.camera, long_side) for photo in photos]
        height = max(camera.height for camera in cameras) + 2 * MARGIN
        width = padded(max(camera.width for camera in cameras)) + 2 * MARGIN
        shape = (len(photos), height, width)
        planes = zeros((len(photos), 3, height, width))
        level = cls(cameras, zeros(shape, np.int32), zeros(shape, np.int32), planes)
        for view, photo in enumerate(photos):
            level._draw(view, photo)
        return level

    def _draw(self, view: int, photo: Photo) -> None:
        size = self.cameras[view].width, self.cameras[view].height
        kept = np.ones(photo.pixels.shape[:2], np.float32) if photo.mask is None else photo.mask
        share = cv2.resize(np.asarray(kept, np.float32), size, interpolation=cv2.INTER_AREA)
        pixels = photo.pixels if photo.mask is None else photo.pixels * photo.mask[..., None]
        rgb = cv2.resize(pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        if photo.mask is not None:
            rgb /= np.maximum(share, 1e-6)[..., None]
        colour = cv2.cvtColor(cv2.convertScaleAbs(rgb), cv2.COLOR_RGB2RGBA)
        colour[..., 3] = share > 0.5
        self.crop(self.colours[view], view)[:] = colour.view(np.int32)[..., 0]
        grey = np.pad(cv2.convertScaleAbs(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)), (0, 1), "edge")
        quad = np.stack([grey[:-1, :-1], grey[:-1, 1:], grey[1:, :-1], grey[1:, 1:]], axis=-1)
        self.crop(self.quads[view], view)[:] = quad.view(np.int32)[..., 0]

    def crop(self, array: Array, view: int) -> Array:
        """The picture of `view` within an array (..., H, W)."""
        camera = self.cameras[view]
        return array[..., MARGIN : MARGIN + camera.height, MARGIN : MARGIN + camera.width]

    def usable(self, view: int) -> Array:
        """(H, W) bool: within the picture and not masked."""
        return self.colours[view] >= 1 << 24

    def links(self, view: int, sources: Sequence[int]) -> Array:
        """(S, LINK_SIZE) float32: what a kernel needs to know of each source."""
        links = np.ones((len(sources), LINK_SIZE), np.float32)
        here = self.cameras[view]
        for link, source in zip(links, sources, strict=True):
            there = self.cameras[source]
            link[:GAIN] = (
                *warp(here, there).flat,
                *warp(there, here).flat,
                there.width - 1,
                there.height - 1,
                source,
            )
        return links


def _shrunk(camera: Camera, long_side: float) -> Camera:
    scale = min(1.0, long_side / max(camera.width, camera.height))
    return camera.resized(max(1, round(camera.width * scale)), max(1, round(camera.height * scale)))


def warp(here: Camera, there: Camera) -> Array:
    """The 3x4 warp of `formulas`."""
    shift = np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
    matrix = (there.intrinsics - shift) @ (there.cam_from_world @ here.world_from_cam)[:3]
    matrix[:, :3] = matrix[:, :3] @ np.linalg.inv(here.intrinsics - shift)
    return matrix


@inline
def byte(packed: Lanes, index: Any) -> Lanes:
    return floats((packed >> 8 * index) & 255)


@inline
def colour_distance(a: Lanes, b: Lanes) -> Lanes:
    """The summed difference of two packed colours, in 0 to 765."""
    return (byte(a, 0) - byte(b, 0)).abs() + (byte(a, 1) - byte(b, 1)).abs() + (byte(a, 2) - byte(b, 2)).abs()
