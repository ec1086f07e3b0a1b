"""Options of the camera stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PoseSettings:
    matcher: str = "sift"
    """How unposed photos are matched: sift, or an EfficientLoFTR model (hub name or folder) as well."""
    seed: int = 0
    """Seed of the camera search."""
