"""What the capture stage hands to the others."""

from dataclasses import dataclass
from pathlib import PurePosixPath

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera


@dataclass(frozen=True, eq=False)
class Photo:
    """One picture at working size: upright and, once it has a camera, undistorted."""

    name: str  # the input's file name, as COLMAP would list it
    pixels: Array  # (H, W, 3) uint8 sRGB
    camera: Camera  # describes `pixels`; only a guess while the capture is not posed
    mask: Array | None = None  # (H, W) bool, False where the picture must be ignored

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem


@dataclass(frozen=True, eq=False)
class Capture:
    photos: tuple[Photo, ...]
    posed: bool  # whether the cameras are known
    points: Array | None = None  # (N, 3) float64 sparse world points, if any may be used
