"""What the depth stage hands to the trainer."""

from dataclasses import dataclass

from fewsplat.geometry.arrays import Array

UNKNOWN, PROPOSED, VERIFIED = 0, 1, 2
"""Trust: nothing known; one unchecked source; independent sources agree."""


@dataclass(frozen=True, eq=False)
class DepthPrior:
    """Depth for each pixel of one photo."""

    depth: Array  # (H, W) float32 z in world units; 0 exactly where trust is UNKNOWN
    trust: Array  # (H, W) uint8
    normal: Array  # (H, W, 3) float32 unit normals in camera axes, facing the camera
