"""Simulated sensors: what one would measure of a dense depth map."""

import cv2
import numpy as np

from fewsplat.depth.completion.learn.scenes import noise
from fewsplat.geometry.arrays import Array


def points(rng: np.random.Generator, depth: Array, count: int) -> Array:
    """`count` of the known pixels, at random."""
    known = np.flatnonzero(depth > 0)
    chosen = known[rng.choice(len(known), min(count, len(known)), replace=False)]
    sparse = np.zeros_like(depth)
    sparse.flat[chosen] = depth.flat[chosen]
    return sparse


def grid(depth: Array, across: float, down: float, bend: float = 0) -> Array:
    """Pixels so far apart along and between lines, which sag by `bend` pixels at the sides."""
    height, width = depth.shape
    columns = np.arange(across / 2, width, across).astype(int)
    rows = np.arange(down / 2, height, down)[:, None] + bend * (2 * columns / width - 1) ** 2
    rows = np.clip(rows, 0, height - 1).astype(int)
    sparse = np.zeros_like(depth)
    sparse[rows, columns] = depth[rows, columns]
    return sparse


def within_range(depth: Array, share: float) -> Array:
    """The nearest `share` of the known pixels."""
    return np.where(depth <= np.quantile(depth[depth > 0], share), depth, 0)


def with_outliers(rng: np.random.Generator, sparse: Array, share: float, low: float, high: float) -> Array:
    """`share` of the measurements replaced by any depth from `low` to `high`."""
    wrong = points(rng, sparse, round(share * np.count_nonzero(sparse))) > 0
    spoilt = sparse.copy()
    spoilt[wrong] = rng.uniform(low, high, wrong.sum())
    return spoilt


def measure(rng: np.random.Generator, depth: Array) -> Array:
    """What a random sensor gives, with at least one measurement."""
    seen, pattern = depth, rng.random()
    if rng.random() < 0.1:
        seen = within_range(depth, rng.uniform(0.3, 0.9))
    if pattern < 0.08:
        sparse = points(rng, seen, int(25 ** rng.random()))
    elif pattern < 0.76:
        sparse = points(rng, seen, int(25 * 20 ** rng.random()))
    elif pattern < 0.88:
        if rng.random() < 0.5:  # a scanner beside the camera also sees a little of what is behind each edge
            shifted = np.roll(seen, rng.integers(-2, 3, 2).tolist(), (0, 1))
            seen = np.where((shifted > 1.15 * seen) & (seen > 0) & (rng.random(seen.shape) < 0.4), shifted, seen)
        sparse = grid(seen, rng.uniform(1, 4), 3 * 15 ** rng.random(), rng.uniform(-3, 8))
    elif pattern < 0.94:
        sparse = grid(seen, *[2 * 14 ** rng.random()] * 2)
    else:
        sparse = grid(seen, *[rng.uniform(1, 3)] * 2) * (
            noise(rng, depth.shape, 3 * 5 ** rng.random()) < rng.uniform(-0.3, 1)
        )
    if not sparse.any():
        sparse = points(rng, depth, 1)
    if rng.random() < 0.5:
        sparse[sparse > 0] *= np.exp(rng.normal(0, 0.012 * rng.random() ** 2, np.count_nonzero(sparse)))
    if rng.random() < 0.15:
        stretch = 2 ** rng.random()
        sparse = with_outliers(
            rng, sparse, rng.uniform(0.02, 0.08), depth[depth > 0].min() / stretch, depth.max() * stretch
        )
    return sparse


def register_badly(rng: np.random.Generator, depth: Array) -> Array:
    """Exact depth as a real sensor's maps are: a little off the photo, and with parts missing."""
    height, width = depth.shape
    place: Array = np.indices((height, width), np.float32)
    y, x = place
    if rng.random() < 0.6:
        slip = rng.uniform(0, 1.6)
        x, y = (each + slip * (noise(rng, x.shape, 1) + 0.4 * noise(rng, x.shape, 30)) for each in (x, y))
    moved = cv2.remap(depth, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    if rng.random() < 0.3:  # triangulation's error grows with distance
        error = rng.uniform(0, 0.01) * np.minimum(moved / np.median(depth[depth > 0]), 3)
        moved *= 1 + error * noise(rng, x.shape, rng.uniform(15, 50))
    if rng.random() < 0.3:
        moved *= noise(rng, x.shape, 8) < rng.uniform(0.3, 1.5)
    if rng.random() < (0.7 if depth.max() > 25 else 0.15):
        moved[: int(height * rng.uniform(0.05, 0.35))] = 0
    return moved if (moved > 0).mean() > 0.1 else depth


def guess(rng: np.random.Generator, depth: Array) -> Array:
    """What a monocular network might say once aligned: the right edges, and a shape that is somewhat off."""
    truth = cv2.GaussianBlur(np.log(np.where(depth > 0, depth, depth.max())), (0, 0), rng.uniform(0.4, 1.5))
    relief = truth - cv2.blur(truth, (25, 25))
    bias = (
        noise(rng, depth.shape, 2)
        + 0.3 * noise(rng, depth.shape, 7)
        + np.sin(truth * rng.uniform(2, 6) + rng.uniform(0, 6))
    )
    return np.exp(truth + rng.uniform(0.01, 0.08) * bias + rng.uniform(0, 0.35) * relief * noise(rng, depth.shape, 5))
