"""Options of the depth stage."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DepthSettings:
    sources: int = 3
    """How many other photos each photo is matched against."""
    seed: int = 0
    """Seed of the stereo search."""
