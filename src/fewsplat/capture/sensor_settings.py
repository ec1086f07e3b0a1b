"""How sensor depth files are read."""

import math
from dataclasses import dataclass
from pathlib import Path

from fewsplat.runtime.errors import InputError


@dataclass(frozen=True)
class SensorSettings:
    depth_scale: float | None = None
    """The depth files' unit, as counts a metre (KITTI: 256) or metres a count (0.001).
    By default floats are metres, and integers millimetres unless the files are plainly KITTI's."""
    calibration: Path | None = None
    """For Velodyne scans: KITTI's calibration file or folder. By default the one near the scans."""

    def metres_a_count(self) -> float | None:
        """No sensor counts in more than a metre, so the two ways to state a unit cannot be confused."""
        if self.depth_scale is None:
            return None
        if not 0 < self.depth_scale < math.inf:
            raise InputError(f"--depth-scale {self.depth_scale} is no unit; give 1000 for millimetres, or 1 for metres")
        return min(self.depth_scale, 1 / self.depth_scale)
