"""A photo and a sensor's measurements in; depth for every pixel out."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

import cv2
import numpy as np

from fewsplat.depth.completion.cells import Cells, grid_size, pool
from fewsplat.depth.completion.enlarge import enlarge
from fewsplat.depth.completion.guided import guide
from fewsplat.depth.completion.inputs import describe
from fewsplat.depth.completion.layers import KernelLayers
from fewsplat.depth.completion.model import predict
from fewsplat.depth.completion.screen import screened
from fewsplat.depth.completion.weights import SHIPPED, Weights, read_weights
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.device import resolve, torch_device
from fewsplat.runtime.errors import InputError

Method: TypeAlias = Callable[[Cells], Array]
"""Gives each cell's log depth."""

_FEW = 40
_SECOND_GRID = 0.65  # of the first one's cells
_OUTVOTED = 0.1  # an unsupported measurement is dropped if the completion differs by this share


def open_method(weights: str | Path | None = None, device: str = "cpu") -> Method:
    """The network in a file; with None the shipped one; with "none" the fits that need no training."""
    on_card = device != "auto" and resolve(device) == "cuda"  # loading torch takes longer than the CPU's kernels
    if weights is None and not on_card:
        return _shipped()
    if str(weights or SHIPPED).casefold() == "none":
        return lambda cells: guide(cells).depth
    found = read_weights(Path(weights or SHIPPED))
    method = _on_kernels(found, weights) if found.model == "compact" else None  # which also checks the file
    if method is None or on_card:
        from fewsplat.depth.completion.learn.network import Network

        return Network(found, torch_device() if on_card else "cpu")
    return method


def _on_kernels(found: Weights, name: object) -> Method:
    try:
        method = partial(_with_kernels, KernelLayers(found.tensors))
        method(pool(np.zeros((1, 1, 3), np.uint8), np.ones((1, 1), np.float32), None))
    except (KeyError, ValueError) as error:
        raise InputError(f"{name} does not fit its model ({error}); give a file that train-completion wrote") from error
    return method


@cache
def _shipped() -> Method:
    return open_method(SHIPPED)


def _with_kernels(layers: KernelLayers, cells: Cells) -> Array:
    return predict(layers, describe(cells, guide(cells)))


def complete(pixels: Array, sparse: Array, method: Method, prior: Array | None = None) -> tuple[Array, Array]:
    """Depth for every pixel, and where it is a measurement that was kept as it came.

    `sparse` is (H, W) float32 with 0 unknown, and has at least one measurement. `prior` is monocular depth,
    already aligned to it and positive everywhere.
    """
    sparse, beliefs = screened(sparse)
    cells = pool(pixels, sparse, prior, beliefs=beliefs)
    first, count = method(cells), int(cells.measured.sum())
    second = cv2.resize(np.exp(_mirrored(pixels, sparse, beliefs, method, prior)), first.shape[::-1])
    log_depth = np.log((np.exp(first) + second) / 2)
    if count < _FEW:
        # With so few points a network mostly guesses, and its guesses are worse than none.
        log_depth += 2 / (count + 1) * (guide(cells).depth - log_depth)
    depth = enlarge(log_depth + np.float32(np.log(cells.unit)), cells.picture, pixels)
    kept = sparse > 0
    kept[cells.suspect] = np.abs(depth[cells.suspect] / sparse[cells.suspect] - 1) < _OUTVOTED
    np.copyto(depth, sparse, where=kept)
    return depth, kept


def _mirrored(pixels: Array, sparse: Array, beliefs: Array, method: Method, prior: Array | None) -> Array:
    """A second opinion, from the mirror image on a coarser grid: where the two differ, their mean is safer."""
    size = grid_size(sparse.shape[1], len(sparse), int(np.count_nonzero(sparse)), _SECOND_GRID)
    pixels, prior = cv2.flip(pixels, 1), None if prior is None else cv2.flip(prior, 1)
    return method(pool(pixels, sparse[:, ::-1], prior, size, beliefs[:, ::-1]))[:, ::-1]
