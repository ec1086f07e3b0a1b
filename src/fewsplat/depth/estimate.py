"""Depth, trust and normals for every photo of a posed capture."""

from fewsplat.capture.photo import Capture
from fewsplat.depth import faults
from fewsplat.depth.prior import DepthPrior
from fewsplat.depth.pyramid import Pyramid
from fewsplat.depth.settings import DepthSettings

_DEFAULTS = DepthSettings()


def estimate_priors(capture: Capture, settings: DepthSettings = _DEFAULTS, halved: bool = False) -> list[DepthPrior]:
    """One prior for each photo, at the photo's size or, if `halved`, at about half of it.

    A photo that cannot be matched is named in a warning and is UNKNOWN everywhere; the others come out
    as they would without it. Raises InputError if no two photos can be matched.
    """
    photos, seed = list(capture.photos), settings.seed
    while True:
        photos = faults.fit_for_matching(photos)
        pyramid = Pyramid(photos, seed).solve(faults.JUDGED_AT)
        matched = faults.matched(photos, pyramid)
        if len(matched) == len(photos):
            break
        photos = matched
    side = max(max(photo.pixels.shape[:2]) for photo in photos) / (2 if halved else 1)
    priors = dict(zip(photos, pyramid.solve(side).priors(), strict=True))
    return [priors.get(photo) or DepthPrior.unknown(photo) for photo in capture.photos]
