"""Where stereo is not verified: the corrected prior, or stereo's own proposal?"""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.mono.correct import AGREEMENT, Correction, grown, pieces_with
from fewsplat.depth.mono.evidence import View, flat, weigh
from fewsplat.depth.mono.spread import Changes, changes, spread
from fewsplat.depth.prior import VERIFIED
from fewsplat.geometry.arrays import Array

_ALIKE = 0.01  # in log depth. Nearer than this, stereo's proposal is the more exact
_JUMP = 0.03  # in log depth, between two pixels: the end of a surface
_POOL = 20.0  # pixels over which evidence is pooled
_MARGIN = 0.1  # the lead in matched texture that decides
_REFUTED = 0.3  # the share of a neighbourhood that must float in free space to refute it
_MOST_REFUTED, _MOST_BENT = 0.25, 0.15  # shares of a photo's unverified pixels, and of the flat ones
_BENT = 0.005  # the relative departure from the local plane


def choose(
    view: View, measured: Array, prior: Correction, guides: Sequence[Changes], others: Sequence[View]
) -> Array | None:
    """(H, W) bool, true where the prior is to be used; None if it is wild away from the verified pixels.

    `measured` is stereo's log depth, NaN where unknown.
    """
    verified = view.stereo.trust == VERIFIED
    open_, gap, depth = ~verified & np.isfinite(prior.shape), prior.shape - measured, np.exp(prior.shape)
    plain = flat(view.photo)
    # Stereo fills the holes between verified pixels well, and they took no part in the fit: a fair test.
    holes = open_ & (cv2.blur(verified.astype(np.float32), (15, 15)) > 0.5)
    if _share(np.abs(gap) > AGREEMENT, holes) > 0.5 or _share(_bent(depth, verified), open_ & plain) > _MOST_BENT:
        return None

    mine, theirs = (weigh(view, each, open_, others) for each in (depth, view.stereo.depth))
    guides = *guides, changes(measured, _JUMP)
    matched, rival, refuted = (
        spread(each, open_, _POOL, *guides, doubt=0.02)
        for each in (mine.matched, theirs.matched, mine.refuted - theirs.refuted)
    )
    if _share(refuted > _REFUTED, open_) > _MOST_REFUTED:
        return None
    lead = np.where(np.abs(refuted) > _REFUTED, -np.sign(refuted), np.maximum(matched, 0) - np.maximum(rival, 0))

    # Without evidence, the prior may carry on a verified surface, or push a plain one, such as sky, away.
    down, right = changes(prior.shape, _JUMP)
    unbroken = np.pad(down < 1, ((1, 0), (0, 0)), "edge") & np.pad(right < 1, ((0, 0), (1, 0)), "edge")
    receding = pieces_with(unbroken & (gap > 0), plain, 0.005 * plain.size)
    likely = grown(pieces_with(unbroken, prior.held, 20) | receding, 2) & ~prior.discredited
    likely &= (gap > 0) | ~_sky(view.photo, plain)
    return open_ & ~(np.abs(gap) < _ALIKE) & (lead > np.where(likely, -_MARGIN, _MARGIN))


def _sky(photo: Photo, plain: Array) -> Array:
    """What may be sky: plain, bright and open to the top. Networks often glue it to the nearest roof."""
    top = np.zeros_like(plain)
    top[: 8 + len(top) // 16] = True
    return grown(pieces_with(plain & (photo.pixels[..., 2] > 127), top, 1), 8)


def _bent(depth: Array, verified: Array) -> Array:
    """Where depth leaves its local plane. A sound prior rarely does where the photo shows nothing."""
    inverse = 1 / depth
    known = np.isfinite(inverse)
    inverse[~known] = 0
    bend = np.abs(inverse - cv2.blur(inverse, (9, 9))) / np.maximum(inverse, np.median(inverse[verified & known]))
    return (bend > _BENT * max(1, 512 / max(depth.shape)) ** 2) & ~grown(~known, 4)


def _share(these: Array, among: Array) -> float:
    """It errs towards 0 when there are few pixels to go by."""
    return float((these & among).sum() / (among.sum() + 0.002 * among.size))
