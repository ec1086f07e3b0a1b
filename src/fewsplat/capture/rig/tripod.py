"""Whether each camera stood still."""

import logging
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.capture.rig.recording import Track
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.progress import track as tracked

log = logging.getLogger(__name__)

_SAMPLES = 9
_SHIFT = 1.0  # pixels that a corner must move by
_FOLLOWED, _LEAST_CORNERS = 0.25, 20  # the share and the number of corners that must be followed there and back
_STILL = 0.15  # of those. If so many stay, it is the subject that moved
_FAR = 0.05  # of the long side. A camera that keeps shifting by less in all is only trembling


def check_tripods(tracks: Sequence[Track]) -> None:
    """Warn of a camera that was knocked, and refuse one that keeps moving."""
    for track in tracked(tracks, "Checking tripods", len(tracks)):
        indices = np.unique(np.linspace(track.lead, len(track.times) - 1, _SAMPLES).round().astype(int)).tolist()
        shifts = np.array(list(_shifts(track.sample(indices))))
        moves = np.flatnonzero(shifts)
        if len(moves) > max(len(shifts) / 2, 1) and shifts.sum() > _FAR * max(track.first.pixels.shape):
            raise InputError(
                f"The camera of {track.feed.path} keeps moving, and several clips are taken for fixed cameras; leave "
                "it out with --views, or give that one clip alone for a still scene"
            )
        if len(moves):
            log.warning(
                "The whole picture of %s shifts by %.0f px between its frames %d and %d, which blurs the scene; "
                "trim the clips, or leave it out with --views",
                *(track.first.name, shifts[moves[0]], indices[moves[0]], indices[moves[0] + 1]),
            )


def _shifts(photos: Sequence[Photo]) -> Iterator[float]:
    """Of each photo after the first, from where the camera came to rest, so that a slow creep adds up."""
    rest = photos[0]
    for photo in photos[1:]:
        shift = _shift(rest, photo)
        rest = rest if shift == 0 else photo
        yield shift or 0.0


def _shift(before: Photo, after: Photo) -> float | None:
    """The pixels by which the whole picture moved: 0 if it did not, and None if the two cannot be compared."""
    first, second = _texture(before), _texture(after)
    mask = None if before.mask is None else before.mask.view(np.uint8)
    corners = cv2.goodFeaturesToTrack(first, 400, 0.01, max(first.shape) / 25, mask=mask)
    if corners is None:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy(), maxLevel=4)
    back = cv2.calcOpticalFlowPyrLK(second, first, moved, moved.copy(), maxLevel=4)[0]
    followed = (found > 0) & (np.linalg.norm(back - corners, axis=-1) < _SHIFT / 2)
    if followed.mean() < _FOLLOWED or followed.sum() < _LEAST_CORNERS:
        return None
    distances = np.linalg.norm(moved - corners, axis=-1)[followed]
    return float(np.median(distances)) if (distances < _SHIFT).mean() < _STILL else 0.0


def _texture(photo: Photo) -> Array:
    """Each pixel's brightness against its surroundings', which a change of exposure leaves alone."""
    grey = cv2.cvtColor(photo.pixels, cv2.COLOR_RGB2GRAY) + np.float32(8)
    side = max(grey.shape) // 8
    return np.asarray((128 * grey / cv2.blur(grey, (side, side))).clip(0, 255), np.uint8)
