"""A photo and its measurements on the coarse grid where completion works."""

from dataclasses import dataclass

import cv2
import numpy as np

from fewsplat.depth.completion.screen import credibility
from fewsplat.geometry.arrays import Array

MULTIPLE = 16
"""Both sides of a grid are multiples of this, so that a network can halve it four times."""
_FEWEST, _MOST, _PER_MEASUREMENT = 128 * 96, 400 * 300, 4
_OPPONENT = np.array([[0.30, 0.59, 0.11], [1.0, -1.0, 0.0], [0.5, 0.5, -1.0]], np.float32) * 4 / 255


@dataclass(frozen=True, eq=False)
class Cells:
    """Maps are float32. Depth is in units of the median measurement, and q is its inverse."""

    unit: float  # the median measurement
    colour: Array  # (3, H, W): lightness and two opponent colours
    picture: Array  # (2H, 2W, 3) uint8
    place: Array  # (3, H, W): x and y within -1 to 1, and the prior's q less 1, or 0
    has_prior: bool
    measured: Array  # (H, W) 1 in cells with a measurement, else 0
    credible: Array  # (H, W) 0 to 1
    q: Array  # (H, W) of a cell's measurements; 1 where it has none
    sampled_colour: Array  # (3, H, W) as `colour`, where the measurements lie within the cell
    sampled_place: Array  # (3, H, W) likewise
    distance: Array  # (H, W) cells to the nearest measurement
    suspect: tuple[Array, Array]  # rows and columns of the photo's pixels whose measurements nothing supports


def grid_size(width: int, height: int, measurements: int, share: float = 1) -> tuple[int, int]:
    """The grid's width and height: finer for a denser sensor, and no finer than the photo."""
    count = share * min(np.clip(_PER_MEASUREMENT * measurements, _FEWEST, _MOST), width * height)
    scale = np.sqrt(count / (width * height)) / MULTIPLE
    return MULTIPLE * max(round(width * scale), 1), MULTIPLE * max(round(height * scale), 1)


def opponent(pixels: Array) -> Array:
    """(..., 3) sRGB bytes as (3, ...) colours in which distance is nearer to what is seen."""
    return (_OPPONENT @ pixels.reshape(-1, 3).T.astype(np.float32)).reshape(3, *pixels.shape[:-1])


def pool(
    pixels: Array, depth: Array, prior: Array | None, size: tuple[int, int] | None = None, beliefs: Array | None = None
) -> Cells:
    """`depth` has the photo's size and at least one measurement. `prior` is aligned depth, without holes.

    `beliefs` is `screened`'s map; without it, each measurement is judged by its neighbours alone.
    """
    rows, columns = np.divmod(np.flatnonzero(depth > 0), depth.shape[1])
    width, height = size or grid_size(depth.shape[1], depth.shape[0], len(rows))
    unit = float(np.median(depth[rows, columns]))
    belief = credibility(depth)[0] if beliefs is None else beliefs[rows, columns]
    x, y = (columns + 0.5) * (width / depth.shape[1]), (rows + 0.5) * (height / depth.shape[0])
    occupied, cell = np.unique(y.astype(int) * width + x.astype(int), return_inverse=True)
    total = np.bincount(cell, belief)

    def sampled(values: Array, elsewhere: Array) -> Array:
        result = elsewhere.copy()
        for plane, each in zip(result.reshape(-1, width * height), np.atleast_2d(values), strict=True):
            plane[occupied] = np.bincount(cell, belief * each) / total
        return result

    picture = _resized(pixels, 2 * width, 2 * height)
    colour, blank = opponent(_resized(picture, width, height)), np.zeros((height, width), np.float32)
    gain = 1 / (float(colour[0].std()) + 0.15)  # so that a dim photo has edges as strong as a bright one's
    colour *= gain
    scale, shape, shape_there = 2 / max(width, height), blank, np.zeros(len(rows))
    if prior is not None:
        shape, shape_there = _resized(unit / prior, width, height) - 1, unit / prior[rows, columns] - 1
    across, down = ((np.arange(side, dtype=np.float32) + 0.5 - side / 2) * scale for side in (width, height))
    place = np.stack([blank + across, blank + down[:, None], shape])
    measured = sampled(np.ones(len(rows)), blank)
    return Cells(
        unit, colour, picture, place, prior is not None, measured, sampled(belief, blank),
        sampled(unit / depth[rows, columns], blank + 1),
        sampled(gain * opponent(picture[(2 * y).astype(int), (2 * x).astype(int)]), colour),
        sampled(np.stack([(x - width / 2) * scale, (y - height / 2) * scale, shape_there]), place),
        cv2.distanceTransform((measured == 0).astype(np.uint8), cv2.DIST_L2, 5),
        (rows[belief < 0.5], columns[belief < 0.5]),
    )  # fmt: skip


def _resized(values: Array, width: int, height: int) -> Array:
    shrinks = width <= values.shape[1]
    return cv2.resize(values, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
