"""One photo, laid out for the loss kernels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.memory import padded, zeros
from fewsplat.raster.cpu.layout import TILE


@dataclass(frozen=True, eq=False)
class View:
    """Planes are padded with zeros to whole tiles, as rendered images are."""

    photo: int  # its place among the capture's photos
    camera: Camera
    time: float
    colour: Array  # (H, W) int32: bytes of red, green, blue, and 1; all zero where the photo is masked
    kept: int  # how many pixels are not masked
    depth: Array  # (H, W) float32 verified depth; where nothing should be, minus the weight on alpha; otherwise 0
    verified: int  # how many pixels have it

    @classmethod
    def of(cls, index: int, photo: Photo, prior: DepthPrior | None = None, time: float = 0.0) -> Self:
        height, width = photo.pixels.shape[:2]
        colour, depth = (zeros((padded(height, TILE), padded(width, TILE)), kind) for kind in (np.int32, np.float32))
        red, green, blue = photo.pixels.astype(np.int32).transpose(2, 0, 1)
        keep = True if photo.mask is None else photo.mask
        colour[:height, :width] = (red | green << 8 | blue << 16 | 1 << 24) * keep
        if prior is not None:
            depth[:height, :width] = prior.depth * (keep & (prior.trust == VERIFIED))
        return cls(
            index, photo.camera, time, colour, int(np.count_nonzero(colour)), depth, int(np.count_nonzero(depth))
        )
