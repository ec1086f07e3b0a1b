"""Which solved poses can be trusted."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair
from fewsplat.poses.fit import Fit
from fewsplat.poses.rigid import degrees_between
from fewsplat.poses.search import explained, merit

_UNSURE_DEGREES, _UNKNOWN_DEGREES = 1.5, 6.0
_FEW_MATCHES, AMPLE = 80, 300


def unknown(fits: Sequence[Fit]) -> Array:
    """(V,) whether the best fit's pose is hardly more than a guess.

    Two well-matched photos often leave the focal length open, and the angle between them with it. Any choice
    then gives a consistent, if stretched, scene, so they are allowed more doubt.
    """
    limit = _UNKNOWN_DEGREES * np.where(fits[0].support.max(axis=1) >= AMPLE, 3, 1)
    thin = fits[0].support.sum(axis=1) < _FEW_MATCHES / 2
    return thin | (fits[0].doubt > limit) | (_rivalry(fits, 0.99) > limit + _UNKNOWN_DEGREES)


def unsure(fits: Sequence[Fit], pairs: Mapping[Key, Pair]) -> Array:
    """(V,) whether it may be some degrees off, or is missing."""
    best = fits[0]
    among = {key: pair for key, pair in pairs.items() if set(key) <= set(best.model.poses)}
    thin = (best.support.sum(axis=1) < _FEW_MATCHES) | (explained(best, among) < 0.6)
    # Errors that nothing models go unnoticed without a third photo.
    limit = _UNSURE_DEGREES / (2 if len(best.model.poses) == 2 else 1)
    return thin | (best.doubt > limit) | (_rivalry(fits, 0.96) > _UNKNOWN_DEGREES)


def _rivalry(fits: Sequence[Fit], share: float) -> Array:
    """(V,) in degrees: how differently any fit with this share of the best's merit turns each photo."""
    best, apart = fits[0], np.zeros(len(fits[0].doubt))
    for rival in (fit for fit in fits[1:] if merit(fit) > share * merit(best)):
        common = sorted(set(best.model.poses) & set(rival.model.poses), key=lambda i: -best.support[i].sum())
        if common:
            ours, theirs = (np.array([fit.model.poses[i][:3, :3] for i in common]) for fit in (best, rival))
            apart[common] = np.maximum(apart[common], degrees_between(ours @ ours[0].T, theirs @ theirs[0].T))
    return apart
