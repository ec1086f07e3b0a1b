"""PSNR and SSIM of (H, W, 3) uint8 pictures, over the pixels that a mask keeps."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.train.photometric import RADIUS, WINDOW, similarity

Measures: TypeAlias = Mapping[str, Callable[[Array, Array, Array | None], float]]
"""By name, functions of a render, a photo and its mask."""


def psnr(render: Array, photo: Array, mask: Array | None = None) -> float:
    """In decibels; 100 for equal pictures."""
    errors = ((render.astype(np.float32) - photo) / 255) ** 2
    return float(-10 * np.log10(max((errors if mask is None else errors[mask]).mean(dtype=np.float64), 1e-10)))


def ssim(render: Array, photo: Array, mask: Array | None = None, data_range: float = 1) -> float:
    """With an 11x11 Gaussian window, over the windows that lie inside the picture. Masked pixels are black in both."""
    keep = np.ones(photo.shape[:2], bool) if mask is None else mask
    x, y = (picture * (keep[..., None] / (255 * data_range)) for picture in (render, photo))
    values = similarity(*(cv2.sepFilter2D(part, -1, WINDOW, WINDOW) for part in (x, y, x * x + y * y, x * y)))[0]
    inner = np.zeros_like(keep)
    inner[RADIUS:-RADIUS, RADIUS:-RADIUS] = True
    return float(values[keep & inner if (keep & inner).any() else keep].mean())


def stated(measures: Measures, values: Mapping[str, Any]) -> str:
    """To go on a list of scores in a sentence."""
    return "".join(f", {name.upper()} {values[name]:.4f}" for name in measures)
