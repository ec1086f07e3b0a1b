"""One photo's aligned prior and its stereo, made into one depth map."""

from collections.abc import Sequence

import numpy as np

from fewsplat.depth.mono.choice import choose
from fewsplat.depth.mono.correct import correct
from fewsplat.depth.mono.evidence import View
from fewsplat.depth.mono.normals import normals_of
from fewsplat.depth.mono.spread import changes, spread
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.geometry.arrays import Array

_RELIEF_EDGE, _COLOUR_EDGE = 0.01, 30.0  # the changes in log depth and in grey levels that act as an edge
_FILL_REACH = 10.0
_UNVERIFIED_SAY = 0.05  # in a fill. It counts only where no verified pixel is near


def combine(view: View, normals: Array | None, others: Sequence[View]) -> DepthPrior | None:
    """None if the prior proves wild away from the verified pixels."""
    photo, stereo, prior = view
    assert prior is not None
    verified, unknown = stereo.trust == VERIFIED, np.float32("nan")
    measured, shape = np.log(np.where(stereo.depth > 0, stereo.depth, unknown)), np.log(prior)
    guides = changes(shape, _RELIEF_EDGE), changes(photo.pixels, _COLOUR_EDGE)
    correction = correct(shape, np.where(verified, measured, unknown), *guides)
    taken = choose(view, measured, correction, guides, others)
    if taken is None:
        return None

    corrected, conflict = np.exp(correction.shape), correction.conflict
    depth = np.where(taken, corrected, stereo.depth)
    normals = normals_of(corrected, photo.camera) if normals is None else normals
    normal = np.where(taken[..., None], normals, stereo.normal)
    if conflict.any():
        say = np.where(verified, np.float32(1), np.float32(_UNVERIFIED_SAY)) * (~conflict & (depth > 0))
        around = np.where(taken, correction.shape, measured)
        filled = np.exp(spread(around, say, _FILL_REACH, changes(photo.pixels, _COLOUR_EDGE / 3), doubt=0))
        depth[conflict], normal[conflict] = filled[conflict], normals_of(filled, photo.camera)[conflict]
    return DepthPrior(depth, np.where(taken | conflict, np.uint8(PROPOSED), stereo.trust), normal)
