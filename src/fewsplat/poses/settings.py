"""Options of the camera stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoseSettings:
    matcher: str = "sift"
    """How photos without cameras are matched: sift, or the hub name or folder of an EfficientLoFTR model."""
    seed: int = 0
    """Seed of the camera search."""
