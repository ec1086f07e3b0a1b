"""An image-guided median of planes, which moves the edges of depth onto the picture's edges."""

import numpy as np

from fewsplat.depth.stereo.level import MARGIN, SUPPORT, USABLE, Level, likeness
from fewsplat.depth.stereo.plan import Search
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats, maximum, minimum, where
from fewsplat.kernels.memory import load, pointer, stack, store
from fewsplat.kernels.threads import jobs, run

_STEPS = (-6, -3, -1, 0, 1, 3, 6)
_TAPS = np.array([(du, dv) for dv in _STEPS for du in _STEPS])
_FLOATS = 2 * LANES * len(_TAPS)
_FALLOFF = 0.06
_UNSUPPORTED = 0.3  # the weight of a filled pixel's vote; support adds to it
_AGREEMENT = 0.5  # pixels of parallax


def guided_median(level: Level, search: Search, planes: Array) -> Array:
    """Each pixel's weighted median of its neighbours' `planes` (4, H, W), averaged with those that agree."""
    out = planes.copy()
    run(_median, search.height, level.colours[search.photo], planes, search.width, _AGREEMENT / search.parallax, out)
    return out


@kernel
def _median(queue: Array, colours: Array, planes: Array, width: int, agreement: float, out: Array) -> None:
    votes = stack(np.float32, _FLOATS)  # each tap's weight and inverse depth
    stride, area = colours.shape[1], colours.size
    for row in jobs(queue):
        start = (row + MARGIN) * stride + MARGIN
        for at in range(start, start + width, LANES):
            colour = load(colours, at)
            weights, low, high = floats(0), floats(1e30), floats(-1e30)
            for tap in range(len(_TAPS)):
                du, dv = _TAPS[tap, 0], _TAPS[tap, 1]
                other, there = load(colours, at + dv * stride + du), pointer(planes, at + dv * stride + du)
                weight = likeness(other, colour, _FALLOFF) * (load(there, SUPPORT * area) + _UNSUPPORTED)
                q = load(there, 0) - load(there, area) * du - load(there, 2 * area) * dv
                usable = other >= USABLE
                store(votes, 2 * LANES * tap, usable * weight)
                store(votes, 2 * LANES * tap + LANES, q)
                weights += usable * weight
                low, high = where(usable, minimum(low, q), low), where(usable, maximum(high, q), high)
            for _ in range(10):  # bisection: lanes cannot sort
                middle, below = (low + high) * 0.5, floats(0)
                for i in range(0, _FLOATS, 2 * LANES):
                    below += (load(votes, i + LANES) <= middle) * load(votes, i)
                above = below * 2.0 < weights
                low, high = where(above, middle, low), where(above, high, middle)
            weights, q, gu, gv = floats(1e-30), floats(0), floats(0), floats(0)
            for tap in range(len(_TAPS)):
                there = pointer(planes, at + _TAPS[tap, 1] * stride + _TAPS[tap, 0])
                vote = load(votes, 2 * LANES * tap + LANES)
                weight = ((vote >= low - agreement) & (vote <= high + agreement)) * load(votes, 2 * LANES * tap)
                weights, q = weights + weight, q + weight * vote
                gu, gv = gu + weight * load(there, area), gv + weight * load(there, 2 * area)
            for channel, value in enumerate((q, gu, gv)):
                store(out, at + channel * area, (colour >= USABLE) * (value / weights))
