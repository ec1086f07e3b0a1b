"""A quick test that spares the work on Gaussians far out of view, as most are in a large scene."""

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import Lanes, bits, floats, maximum
from fewsplat.kernels.vectors import apply, broadcast, plus
from fewsplat.raster import inputs as at
from fewsplat.raster.cpu.layout import vector
from fewsplat.raster.footprint import camera_rotation

_REACH = 3.4  # deviations. Alpha falls below the least that is drawn at 3.33


@inline
def _beside(offset: Lanes, z: Lanes, radius: Lanes, view: Array, axis: int) -> Lanes:
    """Whether a footprint misses the picture along one axis. Lengths are pixels times z, to save a division."""
    focal, half = floats(view[at.FOCAL + axis]), 0.5 * floats(view[at.SIZE + axis])
    slope = maximum(floats(view[at.MIN_SLOPE + axis]).abs(), floats(view[at.MAX_SLOPE + axis]).abs())
    margin = half + _REACH * floats(view[at.DILATION]).sqrt()
    apart = (focal * offset + (view[at.PRINCIPAL + axis] - half) * z).abs()
    return apart > margin * z + radius * (focal.abs() * (1.0 + slope * slope).sqrt())


@inline
def out_of_view(means: Array, log_scales: Array, first: int, view: Array) -> bool:
    """True only if none of sixteen Gaussians can reach the picture, however they are turned."""
    x, y, z = plus(apply(camera_rotation(view), vector(means, first)), broadcast(view, at.TRANSLATION))
    a, b, c = vector(log_scales, first)
    radius = _REACH * maximum(a, maximum(b, c)).exp()
    return not bits(~((z < 0.0) | _beside(x, z, radius, view, 0) | _beside(y, z, radius, view, 1)))
