"""What `rasterization` tells of each footprint, as gsplat does. Operators only."""

from typing import Any

from fewsplat.raster.projection import LOG2_MIN_ALPHA, TWO_LN2

LARGEST_RADIUS = 2**30


def described(head: Any, depth: Any) -> Any:
    """From a record's head: x, y, the depth and the conic; and the radii across and down, in whole pixels."""
    x, y, ux, uy, vy, log2_opacity = head
    reach, upright = (log2_opacity - LOG2_MIN_ALPHA).sqrt() / vy, uy * uy + vy * vy
    conic = TWO_LN2 * ux * ux, TWO_LN2 * ux * uy, TWO_LN2 * upright
    return (x, y, depth, conic[0], conic[1], conic[2]), ((reach * upright.sqrt() / ux).ceil(), reach.ceil())
