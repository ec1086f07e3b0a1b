"""From cells to pixels: depth steps move onto the photo's edges, and smooth surfaces stay smooth."""

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, ints, lane_index, maximum, minimum
from fewsplat.kernels.memory import gather, load, padded, store

_FALLOFF = 0.035  # for each grey level of difference, summed over the channels
_SPREAD = 1.2  # the Gaussian's exponent one cell away
_STEP = 0.06  # the change of log depth across three cells above which colour decides


def enlarge(log_depth: Array, picture: Array, pixels: Array) -> Array:
    """Depth at the size of `pixels`, by joint bilateral upsampling. `picture` is the same photo, smaller."""
    height, width = pixels.shape[:2]
    small = cv2.resize(picture, log_depth.shape[::-1], interpolation=cv2.INTER_AREA)
    step = cv2.morphologyEx(log_depth, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    coarse = np.exp(log_depth), np.clip(step / _STEP - 1, 0, 1)
    depth, share = (_widened(cv2.resize(each, (width, height))) for each in coarse)
    _sharpen(coarse[0], _packed(small), _widened(_packed(pixels)), width, share, depth)
    return np.ascontiguousarray(depth[:, :width])


def _packed(pixels: Array) -> Array:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA).view(np.int32)[..., 0]


def _widened(values: Array) -> Array:
    extra = padded(values.shape[1]) - values.shape[1]
    return np.pad(values, ((0, 0), (0, extra))) if extra else values


@inline
def _difference(a: Lanes, b: Lanes, shift: int) -> Lanes:
    return floats(((a >> shift) & 255) - ((b >> shift) & 255)).abs()


@kernel
def _sharpen(coarse: Array, small: Array, colours: Array, width: int, share: Array, depth: Array) -> None:
    (rows, columns), (height, stride) = coarse.shape, depth.shape
    for v in range(height):
        y = (v + 0.5) * rows / height
        for u in range(0, width, LANES):
            at, x = v * stride + u, (lane_index() + (u + 0.5)) * (columns / width)
            own, weights, total = load(colours, at), floats(0), floats(0)
            for row in range(max(int(y) - 1, 0), min(int(y) + 2, rows)):
                for side in range(-1, 2):
                    column = x.floor() + side
                    cell = ints(minimum(maximum(column, 0.0), columns - 1.0)) + row * columns
                    other, across = gather(small, cell), column + 0.5 - x
                    unlike = _difference(own, other, 0) + _difference(own, other, 8) + _difference(own, other, 16)
                    weight = (unlike * -_FALLOFF - (across * across + (row + 0.5 - y) ** 2) * _SPREAD).exp()
                    weights, total = weights + weight, total + weight * gather(coarse, cell)
            smooth = load(depth, at)
            store(depth, at, smooth + load(share, at) * (total / weights - smooth))
