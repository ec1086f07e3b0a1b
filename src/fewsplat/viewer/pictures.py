"""Depth, normals and trust as (H, W, 3) uint8 pictures."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array

_SIDE = 512
TRUST_COLOURS = np.array([(0, 0, 0), (230, 159, 0), (0, 114, 178)], np.uint8)


def depth_picture(depth: Array) -> Array:
    """Near is red, far is blue and unknown is black, evenly in inverse depth."""
    known = depth > 0
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=known)
    low, high = np.percentile(inverse[known][::7], [1, 99]) if known.any() else (0, 1)
    levels = (255 * np.clip((inverse - low) / max(high - low, 1e-30), 0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * known[..., None]


def normal_picture(normal: Array) -> Array:
    return (127.5 + 127.5 * normal * np.array([1, -1, -1], np.float32)).astype(np.uint8)


def trust_picture(trust: Array) -> Array:
    """Verified is blue, proposed is orange and unknown is black."""
    return TRUST_COLOURS[trust]


def shrunk(pixels: Array, interpolation: int = cv2.INTER_AREA) -> Array:
    """No larger than a page needs."""
    zoom = min(1, _SIDE / max(pixels.shape[:2]))
    size = [max(1, round(zoom * side)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=interpolation)


def as_jpeg(pixels: Array) -> Array:
    """A file's bytes, with colour at full resolution."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 88, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    return cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), options)[1]
