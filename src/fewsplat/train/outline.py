"""A mask that outlines an object says that nothing is outside it. Unchecked, Gaussians would spill there and glow."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.lookup import sightings
from fewsplat.train.space import is_cut_out
from fewsplat.train.view import View

WEIGHT = 0.05  # of a pixel's alpha outside the outline, against that of a pixel's colour within it
STRAYS = 0.05  # a mask with more of the verified surface outside it is no outline: it hides what other photos show
_MARGIN = np.ones((5, 5), np.uint8)
_POINTS = 20_000


def mark_outlines(views: Sequence[View], photos: Sequence[Photo]) -> None:
    """Write into each view's depth where it must be empty."""
    cut_out = [(view, p.mask) for view, p in zip(views, photos, strict=True) if p.mask is not None and is_cut_out(p)]
    if not cut_out:
        return
    stride, parts = sum(view.verified for view in views) // _POINTS + 1, []
    for view in views:
        y, x = (index[::stride] for index in np.nonzero(view.depth))
        parts.append(view.camera.unproject(np.stack([x, y], axis=1) + 0.5, view.depth[y, x]))
    points = np.concatenate(parts)
    for view, mask in cut_out:
        outside = cv2.dilate(mask.astype(np.uint8), _MARGIN) == 0
        strays = outside[sightings(view.camera, points)[1]]
        if strays.sum() < STRAYS * len(strays):
            view.depth[np.nonzero(outside)] = -WEIGHT / view.kept
