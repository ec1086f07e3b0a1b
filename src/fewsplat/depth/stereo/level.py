"""All the photos at one resolution, laid out for the kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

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
USABLE = 1 << 24
"""A packed colour is at least this where the pixel is within the picture and not masked."""
SUPPORT = 3
"""The channel after a plane's three: how surely another view confirms the pixel, from 0 to 1."""


@dataclass(frozen=True, eq=False)
class Level:
    """H and W are the same for all views, and include the margins."""

    cameras: list[Camera]
    colours: Array  # (V, H, W) int32: bytes of red, green and blue, and USABLE
    quads: Array  # (V, H, W) int32: a pixel's four bilinear grey taps as bytes, so a sample is one gather
    planes: Array  # (V, 4, H, W) float32: the planes of `formulas`, and SUPPORT; inverse depth 0 is unknown

    @classmethod
    def of(cls, photos: Sequence[Photo], long_side: float) -> Self:
        """`photos`, shrunk where they are larger than `long_side`, with no planes yet."""
        cameras = [_shrunk(photo.camera, long_side) for photo in photos]
        height = max(camera.height for camera in cameras) + 2 * MARGIN
        width = padded(max(camera.width for camera in cameras)) + 2 * MARGIN
        colours, quads = zeros((2, len(photos), height, width), np.int32)
        level = cls(cameras, colours, quads, zeros((len(photos), 4, height, width)))
        for view, photo in enumerate(photos):
            level._draw(view, photo)
        return level

    def _draw(self, view: int, photo: Photo) -> None:
        rgba = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2RGBA)
        if photo.mask is not None:
            rgba[~photo.mask] = 0
        small = cv2.resize(rgba, self.size(view), interpolation=cv2.INTER_AREA)
        if photo.mask is not None:  # masked pixels leave no trace in their neighbours
            small = cv2.cvtColor(small, cv2.COLOR_mRGBA2RGBA)
        small[..., 3] = small[..., 3] > 127
        self.crop(self.colours[view], view)[:] = small.view(np.int32)[..., 0]
        grey = np.pad(cv2.cvtColor(small, cv2.COLOR_RGBA2GRAY), (0, 1), "edge")
        quad = np.stack([grey[:-1, :-1], grey[:-1, 1:], grey[1:, :-1], grey[1:, 1:]], axis=-1)
        self.crop(self.quads[view], view)[:] = quad.view(np.int32)[..., 0]

    def size(self, view: int) -> tuple[int, int]:
        return self.cameras[view].width, self.cameras[view].height

    def crop(self, array: Array, view: int) -> Array:
        """The picture of `view` within an array (..., H, W)."""
        width, height = self.size(view)
        return array[..., MARGIN : MARGIN + height, MARGIN : MARGIN + width]

    def usable(self, view: int) -> Array:
        """(H, W) bool: within the picture and not masked."""
        return self.colours[view] >= USABLE

    def start_from(self, view: int, coarse: Array) -> None:
        """Give `view` the planes (3 or 4, h, w) of a smaller picture."""
        width, height = self.size(view)
        x_scale, y_scale = coarse.shape[2] / width, coarse.shape[1] / height
        x = (np.arange(width, dtype=np.float32) + 0.5) * x_scale
        y = (np.arange(height, dtype=np.float32) + 0.5) * y_scale
        q, gu, gv = coarse[:3].take(y.astype(int), axis=1).take(x.astype(int), axis=2)
        q = np.maximum(q + gu * (x % 1 - 0.5) + gv * (y % 1 - 0.5)[:, None], 0)
        self.crop(self.planes[view, :3], view)[:] = q, gu * x_scale, gv * y_scale
        self.planes[view] *= self.usable(view)


def _shrunk(camera: Camera, long_side: float) -> Camera:
    scale = min(1.0, long_side / max(camera.width, camera.height))
    return camera.resized(max(1, round(camera.width * scale)), max(1, round(camera.height * scale)))


@inline
def byte(packed: Lanes, index: int) -> Lanes:
    return floats((packed >> 8 * index) & 255)


@inline
def likeness(a: Lanes, b: Lanes, falloff: float) -> Lanes:
    """1 for equal packed colours, halving with every `1 / falloff` of their summed difference."""
    return log2_likeness(a, b, falloff).exp2_unclamped()


@inline
def log2_likeness(a: Lanes, b: Lanes, falloff: float) -> Lanes:
    red, green, blue = byte(a, 0) - byte(b, 0), byte(a, 1) - byte(b, 1), byte(a, 2) - byte(b, 2)
    return (red.abs() + green.abs() + blue.abs()) * -falloff
