"""Finding the photos whose depth cannot be measured, and saying why."""

import logging
from collections.abc import Sequence
from itertools import compress

import cv2
import numpy as np

from fewsplat.capture.folder import listed
from fewsplat.capture.photo import Photo
from fewsplat.depth.pyramid import COARSEST, Pyramid
from fewsplat.depth.stereo.sources import elsewhere
from fewsplat.depth.verify import broadly_matched
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

JUDGED_AT = 3 * COARSEST
"""The long side at which matches are judged: before the slow levels, and sharp in a blurred photo too."""

# Shares of a photo that are verified and also match broadly. Unrelated photos reach 1%, usually 0.
_NONE, _LITTLE, _PLENTY = 0.002, 0.025, 0.2

_FLAT = "no texture to match; photograph something with visible detail"
_STILL = "no parallax, as one photo, its copies or photos from one spot are a single view; move between photos"
_APART = (
    "nothing matches in the other photos; use overlapping photos of one still scene "
    "or, if the cameras may be wrong, --unposed"
)


def fit_for_matching(photos: Sequence[Photo]) -> list[Photo]:
    """The photos that have texture, and a partner taken from elsewhere."""
    photos = _without(photos, {photo: _FLAT for photo in photos if _is_flat(photo)})
    return _without(
        photos, {photo: _STILL for photo, others in zip(photos, elsewhere(photos), strict=True) if not others}
    )


def matched(photos: Sequence[Photo], pyramid: Pyramid) -> list[Photo]:
    """The photos of `pyramid` that other photos confirm."""
    confirmed, aligned = _shares(pyramid)
    failed = confirmed < np.clip(confirmed.max() / 20, _NONE, _LITTLE / 2)
    if not failed.all():  # a photo close to its partners may be in line with them, yet measure nothing
        failed &= aligned < _PLENTY
    kept = _without(
        photos, {photos[i]: _STILL if aligned[i] > _PLENTY else _APART for i in np.flatnonzero(failed).tolist()}
    )
    if not failed.any() and (weak := list(compress(photos, confirmed < _LITTLE))):
        log.warning(
            "%s: depth is mostly guessed, as the other photos confirm little of it; "
            "add overlapping photos from other spots, or check the cameras",
            _names(weak),
        )
    return kept


def _is_flat(photo: Photo) -> bool:
    kept = None if photo.mask is None else photo.mask.view(np.uint8)
    lowest, highest = cv2.minMaxLoc(cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY), kept)[:2]
    return highest - lowest < 4


def _shares(pyramid: Pyramid) -> Array:
    """(2, V): the share of each photo that matches broadly and is verified, and that matches broadly."""
    shares = []
    for view, plan in enumerate(pyramid.plans):
        q = pyramid.planes[view][0]
        broad = broadly_matched(pyramid.level, plan.at(pyramid.level), q, window=21)
        shares.append(np.array([(broad & pyramid.verified(view)).sum(), broad.sum()]) / max((q > 0).sum(), 1))
    return np.transpose(shares)


def _without(photos: Sequence[Photo], causes: dict[Photo, str]) -> list[Photo]:
    """Leave out the photos in `causes` with a warning, or stop if that leaves no pair."""
    kept = [photo for photo in photos if photo not in causes]
    lines = [
        f"{_names([photo for photo in causes if causes[photo] == cause])}: {cause}"
        for cause in dict.fromkeys(causes.values())
    ]
    if len(kept) < 2 and lines:
        raise InputError(f"Cannot measure depth. {'. '.join(lines)}")
    for line in lines:
        log.warning("No depth for %s", line)
    return kept


def _names(photos: Sequence[Photo]) -> str:
    return listed((photo.name for photo in photos), most=8)
