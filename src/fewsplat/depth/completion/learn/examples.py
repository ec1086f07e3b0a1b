"""Training examples: a piece of a scene, seen by a simulated sensor."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import cv2
import numpy as np
import torch

from fewsplat.depth.completion.cells import Cells, pool
from fewsplat.depth.completion.guided import guide
from fewsplat.depth.completion.inputs import Inputs, describe
from fewsplat.depth.completion.learn import layouts, sensors
from fewsplat.depth.completion.learn.scenes import scene
from fewsplat.geometry.arrays import Array

WIDTH, HEIGHT = 192, 160
"""An example's size in pixels; a cell is two of them wide."""
_WITH_PRIOR, _RECENT = 0.1, 400


class Sample(NamedTuple):
    pixels: Array
    depth: Array  # dense, with 0 unknown
    sparse: Array | None = None  # what a sensor measured; by default a random one is simulated


Scenes: TypeAlias = Callable[[np.random.Generator, int], Sample]
"""Gives the example with a number."""


class Batch(NamedTuple):
    inputs: Inputs
    pictures: torch.Tensor  # (B, 2H, 2W, 3) uint8


def recent(
    seed: int, arrange: Callable[[np.random.Generator], layouts.Layout], uses: int
) -> Callable[[np.random.Generator, int], tuple[Array, Array]]:
    """Endless scenes, a new one every `uses` examples: making one costs as much as learning from it."""
    made = lru_cache(2 * _RECENT)(lambda number: scene(arrange, seed << 32 | number, WIDTH, HEIGHT))

    def draw(rng: np.random.Generator, number: int) -> tuple[Array, Array]:
        pixels, depth = made(number // uses + int(rng.integers(_RECENT)))
        return pixels.take(rng.permutation(3), axis=-1), depth

    return draw


def procedural(seed: int) -> Scenes:
    scenes = recent(seed, layouts.draw, 5)

    def draw(rng: np.random.Generator, number: int) -> Sample:
        pixels, depth = scenes(rng, number)
        return Sample(pixels, sensors.register_badly(rng, depth))

    return draw


def example(scenes: Scenes, seed: int, number: int) -> tuple[Cells, Array]:
    """What is given, and each cell's true depth in the same unit. It depends on nothing but the arguments."""
    rng = np.random.default_rng([seed, number])
    mirror = rng.choice((1, -1))
    sample = scenes(rng, number)
    pixels, depth = (np.ascontiguousarray(each[:, ::mirror]) for each in sample[:2])
    prior = sensors.guess(rng, _filled(depth)) if rng.random() < _WITH_PRIOR else None
    size = WIDTH // 2, HEIGHT // 2
    sparse = sensors.measure(rng, depth) if sample.sparse is None else sample.sparse[:, ::mirror].copy()
    cells = pool(pixels, sparse, prior, size)
    total, known = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (depth, np.sign(depth)))
    return cells, total / (np.maximum(known, 0.1) * cells.unit)


def stacked(batch: list[Cells], device: torch.device) -> Batch:
    features, *maps = zip(*(describe(cells, guide(cells)) for cells in batch), strict=True)
    arrays = (np.stack(features), *(np.stack(each, axis=-3) for each in maps), np.stack([c.picture for c in batch]))
    *inputs, pictures = (torch.from_numpy(each).to(device) for each in arrays)
    return Batch(Inputs(*inputs), pictures)


def _filled(depth: Array) -> Array:
    """Each hole takes the nearest known depth."""
    holes = (depth == 0).astype(np.uint8)
    labels = cv2.distanceTransformWithLabels(holes, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    return depth[depth > 0][labels - 1]
