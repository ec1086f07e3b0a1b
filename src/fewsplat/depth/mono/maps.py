"""What a monocular model says about one photo."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array

Kind: TypeAlias = Literal["depth", "disparity", "unknown"]
"""What `values` are affine in. "unknown" is either of them, or the reciprocal of either."""


@dataclass(frozen=True, eq=False)
class MonoMap:
    """Every array lies on the grid of `Photo.pixels`."""

    values: Array  # (H, W) float32; NaN where unknown. For a point map, its z
    kind: Kind
    normals: Array | None = None  # (H, W, 3) float32 unit normals in camera axes, facing the camera
    points: Array | None = None  # (H, W, 3) float32 in camera axes, of any scale; NaN where unknown


MonoSource: TypeAlias = Callable[[Photo], MonoMap | None]
"""Gives a photo's map, or None if it has none."""
