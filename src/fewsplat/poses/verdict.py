"""Which solved poses can be trusted."""

from collections.abc import Mapping, Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.graph import Key
from fewsplat.matching.pair import Pair
from fewsplat.poses.fit import Fit
from fewsplat.poses.resample import sway
from fewsplat.poses.search import RIVAL, explained, merit

_SURE_DEGREES, _UNSURE_DEGREES, _UNKNOWN_DEGREES = 0.5, 1.5, 6.0
_UNSURE_SHARE = 0.06
"""A doubt of this share of the parallax leaves a baseline's direction and length in doubt."""
_RIVAL_OF_TWO, _RIVAL_ON_A_PLANE = 0.9, 0.7
_OFF_PLANE = 1 / 3
"""With a smaller share of two photos' matches off one plane, the wrong one of its two poses can fit far better."""
_MOST_SWAY = 2.5
"""In degrees. A baseline is typically off by twice its sway."""
_FEW_MATCHES, AMPLE = 80, 300


def unknown(fits: Sequence[Fit]) -> Array:
    """(V,) whether the best fit's pose is hardly more than a guess.

    Two well-matched photos often leave the focal length open, and the angle between them with it. Any choice
    then gives a consistent, if stretched, scene, so the surest two are allowed more doubt. A further photo
    is not: its doubt may be a baseline of any length.
    """
    surest = fits[0].doubt <= np.sort(fits[0].doubt)[1]
    limit = _UNKNOWN_DEGREES * np.where(surest & (fits[0].support.max(axis=1) >= AMPLE), 3, 1)
    thin = fits[0].support.sum(axis=1) < _FEW_MATCHES / 2
    return thin | (fits[0].doubt > limit) | (_rivalry(fits, 0.99) > limit + _UNKNOWN_DEGREES)


def unsure(fits: Sequence[Fit], pairs: Mapping[Key, Pair]) -> Array:
    """(V,) whether it may be some degrees off, or is missing."""
    best = fits[0]
    among = {key: pair for key, pair in pairs.items() if set(key) <= set(best.model.poses)}
    thin = (best.support.sum(axis=1) < _FEW_MATCHES) | (explained(best, among) < 0.6)
    most, share = _UNSURE_DEGREES, RIVAL
    if len(best.model.poses) == 2:
        # Errors that nothing models go unnoticed without a third photo, and can favour the wrong answer.
        flat = all(pair.homography[1] < _OFF_PLANE * pair.strength for pair in among.values())
        most, share = most / 2, _RIVAL_ON_A_PLANE if flat else _RIVAL_OF_TWO
    limit = np.clip(_UNSURE_SHARE * best.parallax, _SURE_DEGREES, most)
    return thin | (best.doubt > limit) | (_rivalry(fits, share) > _UNKNOWN_DEGREES)


def unsteady(fit: Fit) -> Array:
    """(V,) whether the direction to a neighbour depends on which part of the photos is believed."""
    return sway(fit) > _MOST_SWAY


def _rivalry(fits: Sequence[Fit], share: float) -> Array:
    """(V,) in degrees: how differently any fit with this share of the best's merit turns each photo."""
    return np.max([fits[0].turned_from(fit) for fit in fits if merit(fit) >= share * merit(fits[0])], axis=0)
