"""What the depth stage hands to the trainer."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array

UNKNOWN, PROPOSED, VERIFIED = 0, 1, 2
"""Trust: nothing known; one unchecked source; independent sources agree."""


@dataclass(frozen=True, eq=False)
class DepthPrior:
    """Depth for each pixel of one photo."""

    depth: Array  # (H, W) float32 z in world units; 0 exactly where trust is UNKNOWN
    trust: Array  # (H, W) uint8
    normal: Array  # (H, W, 3) float32 unit normals in camera axes, facing the camera

    @classmethod
    def unknown(cls, photo: Photo) -> "DepthPrior":
        blank = np.zeros(photo.pixels.shape[:2], np.float32)
        return cls(blank, blank.astype(np.uint8), np.stack([blank, blank, blank - 1], axis=-1))

    def like(self, photo: Photo) -> "DepthPrior":
        """On the grid of `photo`. Nothing is averaged, since that would invent points between surfaces."""
        if self.depth.shape == photo.pixels.shape[:2]:
            return self
        size, kept = photo.pixels.shape[1::-1], True if photo.mask is None else photo.mask
        depth, trust, normal = (cv2.resize(v, size, interpolation=cv2.INTER_NEAREST_EXACT) for v in vars(self).values())
        return DepthPrior(depth * kept, trust * kept, normal)
