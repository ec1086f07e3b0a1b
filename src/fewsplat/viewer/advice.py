"""What to shoot next, in plain words."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import VERIFIED, DepthPrior

_THIN = 0.5  # of a region's pixels verified
_REGIONS = "top left", "top", "top right", "left", "middle", "right", "bottom left", "bottom", "bottom right"


def advice(photos: Sequence[Photo], priors: Sequence[DepthPrior]) -> list[str]:
    """A line for each photo with unmasked regions whose depth no other source confirmed."""
    lines = []
    for photo, prior in zip(photos, priors, strict=True):
        wanted = np.ones(prior.trust.shape, bool) if photo.mask is None else photo.mask
        verified, area = (
            cv2.resize(part.astype(np.float32), (3, 3), interpolation=cv2.INTER_AREA).ravel()
            for part in (wanted & (prior.trust == VERIFIED), wanted)
        )
        thin = [name for name, low in zip(_REGIONS, (verified < _THIN * area) & (area > 0.1), strict=True) if low]
        if len(thin) > 5:
            lines.append(
                f"Little of {photo.name} was confirmed by another photo, so its depth is mostly a guess. "
                "Add a photo from a step to its side."
            )
        elif thin:
            lines.append(
                f"Coverage is thin at the {', '.join(thin)} of {photo.name}. "
                "Add a photo of that part from a step to the side; "
                "sky, glass and blank walls stay unconfirmed however many you take."
            )
    return lines or ["Every part of every photo has confirmed depth."]
