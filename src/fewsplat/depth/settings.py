"""Options of the depth stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DepthSettings:
    seed: int = 0
    """Seed of the stereo search."""
