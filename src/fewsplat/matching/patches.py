"""Kernels that align a small patch of one photo to another under an affine warp, and spread such matches.

A match is a row of `COLUMNS` floats: where the patch's centre lands, the warp's Jacobian there, how well the
patches correlate, and the covariance of the landing place in pixels squared.
"""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, ints, lane_index, maximum, minimum, total
from fewsplat.kernels.memory import gather, load, pointer, stack, store

POSITION, JACOBIAN, SCORE, COVARIANCE, COLUMNS = 0, 2, 6, 7, 11

_AREA = LANES * LANES
_LEVELS = 5
_ITERATIONS = 8
_LEAST_SCORE = 0.8
_LEAST_COARSE_SCORE = 0.9
_MOST_VARIANCE = 1.0
_MOST_STRETCH = 5.0
_TRIES = 3
"""How many of its neighbours may each suggest a match for a cell."""


class Pyramid(NamedTuple):
    """A picture at halving sizes. Each element packs a 2x2 block, so one gather feeds an interpolation."""

    blocks: Array  # (M,) int32
    levels: Array  # (_LEVELS, 3) int32: first element, width, height


def pyramid(grey: Array) -> Pyramid:
    pictures = [cv2.GaussianBlur(grey, (0, 0), 0.7)]
    while len(pictures) < _LEVELS:
        pictures.append(cv2.pyrDown(pictures[-1]))
    padded = (np.pad(picture, (0, 1), "edge") for picture in pictures)
    blocks = [cv2.merge([p[:-1, :-1], p[:-1, 1:], p[1:, :-1], p[1:, 1:]]).view(np.int32).ravel() for p in padded]
    starts = np.cumsum([0] + [len(level) for level in blocks[:-1]])
    table = [(start, *picture.shape[::-1]) for start, picture in zip(starts, pictures, strict=True)]
    return Pyramid(np.concatenate(blocks), np.array(table, np.int32))


@inline
def _level(step: float) -> int:
    return int(min(max(math.log2(step) + 0.35, 0.0), _LEVELS - 1.0))


@inline
def _sample(picture: Pyramid, level: int, x: Lanes, y: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """Brightness, and its slopes per pixel of that level."""
    start, width, height = picture.levels[level, 0], picture.levels[level, 1], picture.levels[level, 2]
    shrink = 1.0 / (1 << level)
    x = minimum(maximum((x - 0.5) * shrink, 0.0), width - 1.0)
    y = minimum(maximum((y - 0.5) * shrink, 0.0), height - 1.0)
    block = gather(picture.blocks, ints(y) * width + ints(x) + start)
    a, b, c, d = floats(block & 255), floats(block >> 8 & 255), floats(block >> 16 & 255), floats(block >> 24)
    right, down, twist = x - x.floor(), y - y.floor(), a - b - c + d
    across, along = b - a + down * twist, c - a + right * twist
    return a + right * (b - a) + down * along, across, along


@inline
def _dot(vectors: Any, i: int, j: int) -> float:
    sums = floats(0.0)
    for at in range(0, _AREA, LANES):
        sums += load(vectors, i * _AREA + at) * load(vectors, j * _AREA + at)
    return total(sums)


@inline
def _remove(vectors: Any, i: int, j: int) -> None:
    """Make vector i square to vector j."""
    share = _dot(vectors, i, j) / (_dot(vectors, j, j) + 1e-6)
    for at in range(0, _AREA, LANES):
        store(vectors, i * _AREA + at, load(vectors, i * _AREA + at) - share * load(vectors, j * _AREA + at))


@inline
def _invert(matrix: Any) -> None:
    """In place, for a positive definite 6x6."""
    for k in range(6):
        pivot = 1.0 / matrix[7 * k]
        matrix[7 * k] = 1.0
        for j in range(6):
            matrix[6 * k + j] *= pivot
        for i in range(6):
            if i != k:
                factor, matrix[6 * i + k] = matrix[6 * i + k], 0.0
                for j in range(6):
                    matrix[6 * i + j] -= factor * matrix[6 * k + j]


@kernel
def _align(source: Pyramid, target: Pyramid, x: float, y: float, step: float, match: Any) -> None:
    """Inverse compositional Lucas-Kanade on 16x16 samples `step` pixels apart, blind to gain and bias."""
    # Vectors over the patch: the window, the template, its six derivatives, and the target's samples.
    vectors, inverse, slope = stack(np.float32, 2304), stack(np.float64, 36), stack(np.float64, 6)
    u, level = floats(lane_index()) - 7.5, _level(step)
    for row in range(LANES):
        v, at = row - 7.5, row * LANES
        window = (1.0 - u * u * 0.011) * (1.0 - v * v * 0.011)
        value, across, along = _sample(source, level, x + step * u, floats(y + step * v))
        across, along = across * window * (step / (1 << level)), along * window * (step / (1 << level))
        rows = window, value * window, across, along, across * u, across * v, along * u, along * v
        for i in range(8):
            store(vectors, i * _AREA + at, rows[i])
    for i in range(1, 8):
        for j in range(min(i, 2)):
            _remove(vectors, i, j)
    energy = _dot(vectors, 1, 1) + 1e-3
    for i in range(6):
        for j in range(i + 1):
            inverse[6 * i + j] = inverse[6 * j + i] = _dot(vectors, i + 2, j + 2)
        inverse[7 * i] += energy * (0.25 if i > 1 else 1e-4)  # a small patch says little about its shape
    _invert(inverse)

    px, py, score = np.float64(match[0]), np.float64(match[1]), 0.0
    a, b, c, d = match[2] * step, match[3] * step, match[4] * step, match[5] * step
    level = _level(math.sqrt(abs(a * d - b * c)) + 1e-6)
    for iteration in range(_ITERATIONS):
        for row in range(LANES):
            v = row - 7.5
            value = _sample(target, level, px + b * v + a * u, py + d * v + c * u)[0]
            store(vectors, 8 * _AREA + row * LANES, value * load(vectors, row * LANES))
        _remove(vectors, 8, 0)
        gain = math.sqrt(energy / (_dot(vectors, 8, 8) + 1e-3))
        score = gain * _dot(vectors, 8, 1) / energy
        if iteration >= 3 and score < 0.5:
            break
        for i in range(6):
            slope[i] = gain * _dot(vectors, 8, i + 2)
        e, f, g, h = 1.0, 0.0, 0.0, 1.0
        dx = dy = 0.0
        for i in range(6):
            dx, dy = dx + inverse[i] * slope[i], dy + inverse[6 + i] * slope[i]
            e, f = e + inverse[12 + i] * slope[i], f + inverse[18 + i] * slope[i]
            g, h = g + inverse[24 + i] * slope[i], h + inverse[30 + i] * slope[i]
        k = 1.0 / (e * h - f * g)
        a, b, c, d = k * (a * h - b * g), k * (b * e - a * f), k * (c * h - d * g), k * (d * e - c * f)
        px, py = px - a * dx - b * dy, py - c * dx - d * dy
        if dx * dx + dy * dy + 9 * ((e - 1) ** 2 + f * f + g * g + (h - 1) ** 2) < 1e-3:
            break

    # Neighbouring samples share their errors, so the residual counts as only a few independent ones.
    noise = energy * (1.002 - score * score) / 24
    xx, xy, yy = noise * inverse[0], noise * inverse[1], noise * inverse[7]
    match[0], match[1], match[2], match[3], match[4], match[5] = (px, py, a / step, b / step, c / step, d / step)
    match[COVARIANCE] = a * a * xx + 2 * a * b * xy + b * b * yy
    match[COVARIANCE + 1] = match[COVARIANCE + 2] = a * c * xx + (a * d + b * c) * xy + b * d * yy
    match[COVARIANCE + 3] = c * c * xx + 2 * c * d * xy + d * d * yy
    area, squares = a * d - b * c, a * a + b * b + c * c + d * d
    margin = 3 * math.sqrt(squares)
    inside = margin < px < target.levels[0, 1] - margin and margin < py < target.levels[0, 2] - margin
    sharp = (xx + yy) * step * step < _MOST_VARIANCE * max(1.0, step * step / area)
    plausible = squares < area * (_MOST_STRETCH + 1 / _MOST_STRETCH)
    match[SCORE] = score if inside and sharp and plausible else 0.0


@kernel
def _settle(source: Pyramid, target: Pyramid, x: float, y: float, match: Any) -> None:
    """Align a large patch, for its reach, then a small one, for its precision. A failure scores 0."""
    area = match[2] * match[5] - match[3] * match[4]
    step = 1 / math.sqrt(min(max(area, 0.02), 1.0))
    _align(source, target, x, y, 2 * step, match)
    if not 0.4 * area < match[2] * match[5] - match[3] * match[4] < 2.5 * area or match[SCORE] < 0.55:
        match[SCORE] = 0.0
        return
    fine = stack(np.float32, COLUMNS)
    for i in range(COLUMNS):
        fine[i] = match[i]
    _align(source, target, x, y, step, fine)
    if fine[SCORE] > _LEAST_SCORE and (fine[0] - match[0]) ** 2 + (fine[1] - match[1]) ** 2 < 9 * max(area, 1):
        for i in range(COLUMNS):
            match[i] = fine[i]
    elif match[SCORE] < _LEAST_COARSE_SCORE:
        match[SCORE] = 0.0


@kernel
def settle(source: Pyramid, target: Pyramid, starts: Array, matches: Array) -> None:
    """Refine rough `matches` (N, COLUMNS) of the source's positions `starts` (N, 2), in place."""
    for i in range(len(starts)):
        _settle(source, target, np.float64(starts[i, 0]), np.float64(starts[i, 1]), pointer(matches, i * COLUMNS))


@kernel
def spread(
    source: Pyramid, target: Pyramid, anchors: Array, columns: int, matches: Array, queue: Array, tries: Array
) -> None:
    """Flood the grid of `anchors` (N, 2) from the `matches` that have a score: each predicts its neighbours.

    `queue` (N,) is scratch; `tries` (N,) is 0 where a cell may be matched and large elsewhere.
    """
    done = waiting = 0
    for cell in range(len(anchors)):
        if matches[cell, SCORE] > 0:
            queue[waiting], waiting = cell, waiting + 1
    while done < waiting:
        known, done = queue[done], done + 1
        for down, right in (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1):
            cell = known + down * columns + right
            if not (0 <= cell < len(anchors) and 0 <= known % columns + right < columns):
                continue
            if matches[cell, SCORE] > 0 or tries[cell] >= _TRIES:
                continue
            tries[cell] += 1
            x, y = np.float64(anchors[cell, 0]), np.float64(anchors[cell, 1])
            dx, dy, match = x - anchors[known, 0], y - anchors[known, 1], pointer(matches, cell * COLUMNS)
            for i in range(SCORE):
                match[i] = matches[known, i]
            px, py = match[0] + match[2] * dx + match[3] * dy, match[1] + match[4] * dx + match[5] * dy
            match[0], match[1] = px, py
            _settle(source, target, x, y, match)
            if (match[0] - px) ** 2 + (match[1] - py) ** 2 > 100:
                match[SCORE] = 0.0
            if match[SCORE] > 0:
                queue[waiting], waiting = cell, waiting + 1
