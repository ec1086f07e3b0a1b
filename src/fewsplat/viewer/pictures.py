"""Depth, normals and trust as (H, W, 3) uint8 pictures."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array

_TRUST = np.array([(0, 0, 0), (230, 159, 0), (0, 114, 178)], np.uint8)


def depth_picture(depth: Array) -> Array:
    """Near is red, far is blue and unknown is black, evenly in inverse depth."""
    known = depth > 0
    inverse = np.divide(1, depth, out=np.zeros_like(depth), where=known)
    low, high = np.percentile(inverse[known][::7], [1, 99]) if known.any() else (0, 1)
    levels = (255 * np.clip((inverse - low) / max(high - low, 1e-30), 0, 1)).astype(np.uint8)
    return cv2.applyColorMap(levels, cv2.COLORMAP_TURBO)[..., ::-1] * known[..., None]


def normal_picture(normal: Array) -> Array:
    return (127.5 + 127.5 * normal * np.float32([1, -1, -1])).astype(np.uint8)


def trust_picture(trust: Array) -> Array:
    """Verified is blue, proposed is orange and unknown is black."""
    return _TRUST[trust]
