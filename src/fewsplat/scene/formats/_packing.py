"""Arithmetic that several formats share."""

import logging
from pathlib import Path

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.scene.gaussians import Gaussians

MAX_GAUSSIANS = 50_000_000
_MAX_RATIO = 1100  # just over the most that gzip can compress
_OTHERS = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])


def check_count(path: Path, count: int, row_bytes: int, packed_bytes: int) -> None:
    """Refuse a compressed file's claim before any memory is taken for it."""
    if count < 0 or count * row_bytes > _MAX_RATIO * packed_bytes:
        raise ValueError(f"it is cut short: its header promises {count:,} Gaussians")
    if count > MAX_GAUSSIANS:
        raise InputError(f"{path} has {count:,} Gaussians, over the limit of {MAX_GAUSSIANS:,}; split it")


def sigmoid(logits: Array) -> Array:
    return 0.5 + 0.5 * np.tanh(0.5 * logits)


def logit(opacities: Array) -> Array:
    return np.log(opacities) - np.log1p(-opacities)


def to_bytes(values: Array) -> Array:
    return np.rint(values).clip(0, 255).astype(np.uint8)


def warn_of_clipping(path: Path, *levels: Array) -> None:
    """`levels` are colours about to become bytes, a row for each Gaussian."""
    beyond = [(np.abs(part - 127.5) > 129).any(axis=tuple(range(1, part.ndim))) for part in levels]
    if count := np.any(beyond, axis=0).sum():
        logging.getLogger(__name__).warning(
            "The colours of %d Gaussians were clipped to the range of %s; .ply and .sog keep them", count, path
        )


def unit_quats(quats: Array) -> Array:
    return quats / np.linalg.norm(quats, axis=1, keepdims=True)


def smallest_three(quats: Array) -> tuple[Array, Array]:
    """Which component is largest, and the other three scaled to -1 to 1, with the largest made positive."""
    quats, rows = unit_quats(quats), np.arange(len(quats))[:, None]
    largest = np.abs(quats).argmax(axis=1)
    return largest, quats[rows, _OTHERS[largest]] * np.sign(quats[rows, largest[:, None]]) * 2**0.5


def from_smallest_three(largest: Array, others: Array) -> Array:
    others = others * 0.5**0.5
    quats = np.repeat(np.sqrt(np.maximum(0, 1 - (others**2).sum(axis=1, keepdims=True))), 4, axis=1)
    np.put_along_axis(quats, _OTHERS[largest], others, axis=1)
    return quats


def half_turned(g: Gaussians, axis: int) -> Gaussians:
    """Turned by 180 degrees about a world axis, which only changes signs."""
    x, y, z = signs = np.where(np.arange(3) == axis, 1, -1).astype(np.float32)
    parity = np.array([1, y, z, x, x * y, y * z, 1, x * z, 1, y, x * y * z, y, z, x, z, x], np.float32)
    harmonics = g.harmonics * parity[: g.harmonics.shape[1], None]
    return Gaussians(g.means * signs, g.quats * np.insert(signs, 0, 1), g.log_scales, g.opacity_logits, harmonics)
