"""HDR video (ITU-R BT.2100) to sRGB, by one fixed curve so that all frames agree."""

import numpy as np

from fewsplat.geometry.arrays import Array

PQ, HLG = 16, 18
"""The transfer characteristics, as numbered in a video stream."""

_WHITE_NITS = 203  # diffuse white
_KNEE = 0.5  # the share of diffuse white below which light is kept as it is
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_SRGB_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def tone_map(signal: Array, transfer: int) -> Array:
    """BT.2020 signal (..., 3) in 0 to 1, to uint8 sRGB."""
    nits = _pq_nits(signal) if transfer == PQ else _hlg_nits(signal)
    light = np.maximum(nits @ _SRGB_FROM_BT2020.T / _WHITE_NITS, 0)
    # Compressing the brightest channel, and the others in proportion, keeps the hue.
    peak = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
    excess = (peak - _KNEE) / (1 - _KNEE)
    light *= (_KNEE + (1 - _KNEE) * excess / (1 + excess)) / peak
    srgb = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * srgb).astype(np.uint8)


def _pq_nits(signal: Array) -> Array:
    root = signal ** (32 / 2523)
    return 10_000 * (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)


def _hlg_nits(signal: Array) -> Array:
    """On the reference display of 1000 nits."""
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    return 1000 * scene * (scene @ _LUMINANCE)[..., None] ** 0.2
