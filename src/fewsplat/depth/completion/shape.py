"""A monocular map as a prior for completion."""

import logging

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.align import FEWEST_SAMPLES, align
from fewsplat.depth.completion.complete import Method, complete
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.geometry.arrays import Array

log = logging.getLogger(__name__)

_UNRELATED = 0.08  # an alignment's error, of at most 0.1
_BEYOND = 3.0  # how far outside the measured range a prior is believed


def aligned_prior(source: MonoSource | None, photo: Photo, sparse: Array, method: Method) -> Array | None:
    """The photo's monocular depth in the sensor's unit, without holes; None if it has none that fits."""
    mono = source(photo) if source else None
    if mono is None:
        return None
    measured = sparse[sparse > 0]
    alignment = align([(mono.values[sparse > 0], measured)], mono.kind)[0]
    if alignment is None or alignment.error > _UNRELATED:
        cause = (
            f"aligning it takes {FEWEST_SAMPLES} measurements"
            if len(measured) < FEWEST_SAMPLES
            else "the sensor contradicts it"
        )
        log.warning("Left out the monocular depth of %s: %s", photo.name, cause)
        return None
    prior = np.clip(alignment.depth(mono.values), measured.min() / _BEYOND, measured.max() * _BEYOND)
    if np.isnan(prior).any():
        prior = np.where(np.isnan(prior), complete(photo.pixels, sparse, method)[0], prior)
    return prior.astype(np.float32)
