"""What the capture stage hands to the others."""

from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Self

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera

DENSE = 12
"""From this many photos on, a capture is dense: the photos settle most of what depth must settle for a few."""


@dataclass(frozen=True)
class Distortion:
    """A COLMAP camera model and its parameters after the principal point. It holds at any picture size."""

    model: str = "PINHOLE"
    coefficients: tuple[float, ...] = ()

    @property
    def bends(self) -> bool:
        return any(self.coefficients) or "FISHEYE" in self.model


@dataclass(frozen=True, eq=False)
class Source:
    """How a photo relates to the file it came from."""

    size: tuple[int, int]  # (width, height) of the upright picture at full size
    path: Path | None = None  # the photo's file; None for a video's frame
    orientation: int = 1  # the EXIF orientation that turned the stored pixels upright
    flipped: bool = False  # whether the mirroring in that orientation was undone again, to suit given cameras
    distortion: Distortion = Distortion()  # of the upright picture; already removed from `Photo.pixels`
    mask_path: Path | None = None
    grey: Array | None = None  # a video frame's detail, kept because decoding it again is slow


@dataclass(frozen=True, eq=False)
class Photo:
    """One picture at working size: upright and, once it has a camera, undistorted."""

    name: str  # the input's file name, as COLMAP would list it
    pixels: Array  # (H, W, 3) uint8 sRGB
    camera: Camera  # describes `pixels`; only a guess while the capture is not posed
    mask: Array | None = None  # (H, W) bool, False where the picture must be ignored
    source: Source | None = None  # None for a picture made in memory
    device: tuple[object, ...] = ()  # equal for one physical camera; without EXIF, for one picture size
    focal_from_exif: bool = False  # whether a guessed focal length rests on EXIF

    @property
    def stem(self) -> str:
        return stem(self.name)

    @property
    def distortion(self) -> Distortion:
        """What was removed from `pixels`."""
        return self.source.distortion if self.source else Distortion()

    def resized(self, width: int, height: int) -> Self:
        """The same picture on a coarser grid. A pixel that the mask touches at all is ignored."""
        if self.pixels.shape[:2] == (height, width):
            return self

        def averaged(values: Array) -> Array:
            return cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA)

        mask = None if self.mask is None else averaged(self.mask.astype(np.float32)) > 0.99
        return replace(self, pixels=averaged(self.pixels), mask=mask, camera=self.camera.resized(width, height))


@dataclass(frozen=True, eq=False)
class Capture:
    photos: tuple[Photo, ...]
    posed: bool  # whether the cameras are known
    points: Array | None = None  # (N, 3) float64 sparse world points, if any may be used


def stem(name: str) -> str:
    """What a photo is called in options and in the files written for it."""
    return PurePosixPath(name).stem
