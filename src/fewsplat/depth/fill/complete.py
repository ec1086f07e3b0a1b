"""A plane for every pixel of a view, from its matched ones."""

import numpy as np

from fewsplat.depth.fill.median import guided_median
from fewsplat.depth.fill.planes import choose_planes
from fewsplat.depth.fill.segments import segment
from fewsplat.depth.stereo.level import MARGIN, SUPPORT, Level
from fewsplat.depth.stereo.plan import Search
from fewsplat.geometry.arrays import Array

_SURE = 0.5  # support from which a pixel keeps its plane against its segment's


def fill(level: Level, search: Search, coarse: Array | None, rounds: int, key: int) -> Array:
    """The view's planes (4, h, w), without margins. A pixel that was moved loses its support."""
    view, matched = search.photo, level.planes[search.photo]
    segments = segment(level, view)
    q, gu, gv = choose_planes(level, search, segments, coarse, rounds, key).T.take(segments.labels, axis=1)
    v, u = (np.arange(-MARGIN, size - MARGIN, dtype=np.float32) for size in q.shape)
    q = np.clip(q + gu * u + gv * v[:, None], search.far, search.near)
    planes = np.stack([q, gu, gv, np.zeros_like(q)])

    def unmoved() -> Array:
        return np.abs(matched[0] - planes[0]) * search.parallax < 1

    np.copyto(planes, matched, where=matched[SUPPORT] > np.where(unmoved(), 0, np.float32(_SURE)))
    planes = guided_median(level, search, planes)
    planes[0] = np.maximum(planes[0], search.far) * level.usable(view)
    planes[SUPPORT] *= unmoved()
    return level.crop(planes, view)
