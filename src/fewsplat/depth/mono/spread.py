"""Spreading values across a picture without crossing its edges (Min et al.'s fast global smoother)."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel
from fewsplat.kernels.lanes import LANES, floats
from fewsplat.kernels.memory import load, padded, store, zeros

_TINY = 1e-25  # keeps decaying sums out of the slow denormal range

Changes = tuple[Array, Array]
"""How much a picture changes towards the pixel below, (H - 1, W), and to the right, (H, W - 1)."""


def changes(picture: Array, unit: float) -> Changes:
    """Of (H, W) or (H, W, C) values, in `unit`s. NaN counts as a large change."""
    values = np.atleast_3d(picture.astype(np.float32))
    mean = np.full(values.shape[2], 1 / (unit * values.shape[2]), np.float32)
    down, right = (np.nan_to_num(np.dot(np.abs(np.diff(values, axis=axis)), mean), nan=1e3) for axis in (0, 1))
    return down, right


def spread(values: Array, weights: Array, reach: float, *guides: Changes, doubt: float = 1e-12) -> Array:
    """Each pixel's weighted mean of `values` over about `reach` pixels, or fewer where the guides change.

    A weight of `doubt` at every pixel votes for 0.
    """
    height, width = values.shape
    sums, weight, down, right = zeros((4, padded(height) | LANES, padded(width) | LANES))
    sums[:height, :width], weight[:height, :width] = np.where(weights > 0, values, 0) * weights, weights
    for links, each in zip((down, right), zip(*guides, strict=True), strict=True):
        links[: len(each[0]), : each[0].shape[1]] = np.exp(-np.minimum(sum(each), 12))
    sums, weight = sums + _TINY, weight + _TINY
    right, ratios = cv2.transpose(right), zeros(sums.size)
    for share in (16 / 21, 4 / 21, 1 / 21):
        for links in (down, right):
            _solve_columns(sums, weight, links, share * reach**2, ratios)
            sums, weight = cv2.transpose(sums), cv2.transpose(weight)
    return (sums / (weight + np.float32(doubt)))[:height, :width]


@kernel
def _solve_columns(first: Array, second: Array, links: Array, stiffness: float, ratios: Array) -> None:
    """Solves (1 + stiffness * Laplacian) x = b down each column for two b, in place (Thomas's algorithm)."""
    width = links.shape[1]
    for at in range(0, links.size, LANES):
        diagonal, a, b = floats(1), load(first, at), load(second, at)
        if at >= width:
            above = load(links, at - width) * stiffness
            diagonal += above * (1.0 - load(ratios, at - width))
            a, b = a + above * load(first, at - width), b + above * load(second, at - width)
        below = load(links, at) * stiffness
        inverse = 1.0 / (diagonal + below)
        store(ratios, at, below * inverse)
        store(first, at, a * inverse)
        store(second, at, b * inverse)
    for at in range(links.size - width - LANES, -1, -LANES):
        store(first, at, load(first, at) + load(ratios, at) * load(first, at + width))
        store(second, at, load(second, at) + load(ratios, at) * load(second, at + width))
