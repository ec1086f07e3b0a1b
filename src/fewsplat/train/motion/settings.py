"""Options for recordings by several cameras."""

from dataclasses import dataclass


@dataclass(frozen=True)
class MotionSettings:
    keyframe_gap: int | None = None
    """In a recording, the frames between depth measurements. By default 4 at 30 frames a second."""
