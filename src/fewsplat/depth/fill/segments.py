"""Cutting a picture into small patches of one colour (SLIC), one for each cell of a grid."""

from typing import Any, NamedTuple

import numpy as np

from fewsplat.depth.stereo.level import MARGIN, USABLE, Level, byte
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats, ints, lane_index, where
from fewsplat.kernels.memory import load, pointer, store

CELL = 8
_PULL = (20 / CELL) ** 2  # squared colour difference that weighs as much as a pixel's distance


class Segments(NamedTuple):
    """N segments, by rows of the grid. A segment's nine sides face the 3x3 cells round it, by rows."""

    labels: Array  # (H, W) int32 in the level's layout; -1 where the pixel is not usable
    pixels: Array  # offsets in the level's layout, segment after segment
    starts: Array  # (N + 1,) where each segment begins in `pixels`
    means: Array  # (N, 6) float32: u, v, red, green, blue, and the number of pixels
    neighbours: Array  # (N, 9) the segment on each side
    borders: Array  # (N, 9, 4) float32: each side's middle (u, v), length, and length times likeness of colour
    columns: int


def segment(level: Level, view: int) -> Segments:
    width, height = level.size(view)
    columns, rows = -(-width // CELL), -(-height // CELL)
    count = rows * columns
    labels = np.full(level.colours[view].shape, -1, np.int32)
    level.crop(labels, view)[:] = np.arange(height)[:, None] // CELL * columns + np.arange(width) // CELL
    labels[~level.usable(view)] = -1
    for turn in range(4):
        sums = np.zeros((count, 6), np.float32)
        _add_up(level.colours[view], labels, sums)
        means = np.column_stack([sums[:, :5] / np.maximum(sums[:, 5:], 1), sums[:, 5]])
        if turn < 3:
            _assign(level.colours[view], means, width, height, labels)

    starts = np.concatenate([[0], np.cumsum(means[:, 5].astype(np.int64))])
    pixels, borders = np.zeros(starts[-1], np.int64), np.zeros((count, 9, 4), np.float32)
    _outline(labels, columns, starts.copy(), pixels, borders)
    sides = (np.arange(9) // 3 - 1) * columns + np.arange(9) % 3 - 1
    neighbours = np.clip(np.arange(count)[:, None] + sides, 0, count - 1)
    contrast = contrasts(means, neighbours)
    borders[..., :2] /= np.maximum(borders[..., 2:3], 1)
    borders[..., 3] = borders[..., 2] * (np.exp(-contrast / 25) + 0.05)
    return Segments(labels, pixels, starts, means, neighbours, borders, columns)


def contrasts(means: Array, others: Array) -> Array:
    """How each segment's colour differs from its `others` (N, K). Shading counts less than hue."""
    grey = means[:, 2:5].mean(1)
    features = 1.5 * grey, *(256 * means[:, 2:5].T / (grey + 20))
    return np.sum([np.abs(feature[others] - feature[:, None]) for feature in features], axis=0)


@kernel
def _add_up(colours: Array, labels: Array, sums: Array) -> None:
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            if labels[row, column] >= 0:
                colour, into = colours[row, column], pointer(sums, 6 * labels[row, column])
                into[0] += column - MARGIN
                into[1] += row - MARGIN
                for channel in range(3):
                    into[2 + channel] += colour >> 8 * channel & 255
                into[5] += 1


@kernel
def _assign(colours: Array, means: Array, width: int, height: int, labels: Array) -> None:
    """Give each pixel to the closest segment, by place and colour, of those in the cells round it."""
    columns, rows = -(-width // CELL), -(-height // CELL)
    for v in range(height):
        for left in range(0, width, LANES):
            at = (v + MARGIN) * colours.shape[1] + left + MARGIN
            u, colour = floats(lane_index() + left), load(colours, at)
            features: Any = u, floats(v), byte(colour, 0), byte(colour, 1), byte(colour, 2)
            best, least = ints(-1), floats(np.inf)
            for row in range(max(v // CELL - 1, 0), min(v // CELL + 2, rows)):
                for column in range(max(left // CELL - 1, 0), min((left + LANES) // CELL + 1, columns)):
                    mean, distance = pointer(means, 6 * (row * columns + column)), floats(0)
                    if mean[5] > 0:
                        for k in range(5):
                            distance += (features[k] - mean[k]) * (features[k] - mean[k]) * (_PULL if k < 2 else 1.0)
                        won = (
                            (distance < least)
                            & (colour >= USABLE)
                            & ((u + 0.5 - (column + 0.5) * CELL).abs() < 1.5 * CELL)
                        )
                        best, least = (where(won, ints(row * columns + column), best), where(won, distance, least))
            store(labels, at, best)


@kernel
def _outline(labels: Array, columns: int, free: Array, pixels: Array, borders: Array) -> None:
    """List each segment's pixels from `free` on, and sum u, v and 1 along each of its sides."""
    for row in range(labels.shape[0]):
        for column in range(labels.shape[1]):
            i = labels[row, column]
            if i < 0:
                continue
            pixels[free[i]] = row * labels.shape[1] + column
            free[i] += 1
            for du, dv in ((1, 0), (0, 1)):
                j = labels[row + dv, column + du]
                if j >= 0 and j != i:
                    right, down = j % columns - i % columns, j // columns - i // columns
                    if abs(right) <= 1 and abs(down) <= 1:
                        for k, value in enumerate((column - MARGIN + du / 2, row - MARGIN + dv / 2, 1.0)):
                            borders[i, 4 + 3 * down + right, k] += value
                            borders[j, 4 - 3 * down - right, k] += value
