"""L1 + SSIM against a photo, and its gradient, in one pass over the rows.

SSIM uses an 11x11 Gaussian window of sigma 1.5. Masked pixels, and those beyond the image, count as black
in both pictures and are left out of the mean.
"""

from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, total
from fewsplat.kernels.memory import load, pointer, store
from fewsplat.kernels.threads import jobs, run, thread_index
from fewsplat.raster.cpu.rasteriser import Buffers
from fewsplat.runtime.threads import thread_count
from fewsplat.train.view import View

SSIM_SHARE = 0.2
RADIUS, TAPS = 5, 11
_BELL = np.exp(-0.5 * ((np.arange(TAPS) - RADIUS) / 1.5) ** 2)
WINDOW = (_BELL / _BELL.sum()).astype(np.float32)
_BAND = 96  # rows in a job
_RING = 16  # rows remembered of each map
_MAPS = 6  # rings: the render, the photo, and SSIM's three partial derivatives; then a map of single rows


@inline
def similarity(x: Lanes, y: Lanes, squares: Lanes, products: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """SSIM from the local means of x, y, xx + yy and xy; then its derivatives by the first, third and fourth."""
    means, cross = x * x + y * y, x * y
    light, light_norm = 2.0 * cross + 1e-4, means + 1e-4
    shape, shape_norm = 2.0 * (products - cross) + 9e-4, squares - means + 9e-4
    inverse = 1.0 / (light_norm * shape_norm)
    value = light * shape * inverse
    d_x = 2.0 * inverse * (y * (shape - light) + x * value * (light_norm - shape_norm))
    return value, d_x, -value * light_norm * inverse, 2.0 * light * inverse


@inline
def _across(line: Any, x: int) -> Lanes:
    blurred = WINDOW[RADIUS] * load(line, x)
    for k in range(RADIUS):
        blurred += WINDOW[k] * (load(line, x - RADIUS + k) + load(line, x + RADIUS - k))
    return blurred


@inline
def _line(rings: Any, pitch: int, ring: int, y: int) -> Any:
    return pointer(rings, (ring * _RING + (y & (_RING - 1))) * pitch + LANES)


@kernel
def _compare(
    queue: Array, image: Array, photo: Array, weight: float, d_image: Array, sums: Array, scratch: Array
) -> None:
    rings = pointer(scratch[thread_index(queue)], 0)
    height, width = photo.shape
    pitch = scratch.shape[2]
    lines = (_line(rings, pitch, 5, 0), _line(rings, pitch, 5, 1), _line(rings, pitch, 5, 2), _line(rings, pitch, 5, 3))
    for line in range(_MAPS * _RING):
        store(rings, line * pitch, 0.0)
        store(rings, line * pitch + LANES + width, 0.0)
    for job in jobs(queue):
        channel, top = job % 3, job // 3 * _BAND
        bottom, loss = min(top + _BAND, height), floats(0.0)
        for y in range(top - 2 * RADIUS, bottom + 2 * RADIUS):
            drawn, wanted = _line(rings, pitch, 0, y), _line(rings, pitch, 1, y)
            inside, at = 0 <= y < height, min(max(y, 0), height - 1) * width
            for x in range(0, width, LANES):
                packed = load(photo, at + x) * inside
                store(drawn, x, (packed != 0) * load(image, channel * photo.size + at + x))
                store(wanted, x, (packed >> 8 * channel & 255) * (1 / 255))

            middle = y - RADIUS
            if middle < top - RADIUS:
                continue
            for x in range(0, width, LANES):
                a = b = squares = products = floats(0.0)
                for k in range(TAPS):
                    p, q = load(_line(rings, pitch, 0, y - k), x), load(_line(rings, pitch, 1, y - k), x)
                    wp, wq = WINDOW[k] * p, WINDOW[k] * q
                    a, b, squares, products = a + wp, b + wq, squares + (wp * p + wq * q), products + wp * q
                store(lines[0], x, a)
                store(lines[1], x, b)
                store(lines[2], x, squares)
                store(lines[3], x, products)
            inside, at = 0 <= middle < height, min(max(middle, 0), height - 1) * width
            share = floats(SSIM_SHARE * (top <= middle < bottom))
            for x in range(0, width, LANES):
                local = _across(lines[0], x), _across(lines[1], x), _across(lines[2], x), _across(lines[3], x)
                value, d_mean, d_squares, d_products = similarity(*local)
                kept = load(photo, at + x) * inside != 0
                loss += kept * (share * (1.0 - value))
                store(_line(rings, pitch, 2, middle), x, kept * d_mean)
                store(_line(rings, pitch, 3, middle), x, kept * d_squares)
                store(_line(rings, pitch, 4, middle), x, kept * d_products)

            last = middle - RADIUS
            if last < top:
                continue
            for ring in range(3):
                for x in range(0, width, LANES):
                    blurred = floats(0.0)
                    for k in range(TAPS):
                        blurred += WINDOW[k] * load(_line(rings, pitch, 2 + ring, middle - k), x)
                    store(_line(rings, pitch, 5, ring), x, blurred)
            for x in range(0, width, LANES):
                p, q = load(_line(rings, pitch, 0, last), x), load(_line(rings, pitch, 1, last), x)
                d_ssim = _across(lines[0], x) + 2.0 * p * _across(lines[1], x) + q * _across(lines[2], x)
                loss += (1 - SSIM_SHARE) * (p - q).abs()
                gradient = (1 - SSIM_SHARE) * (floats(p > q) - floats(p < q)) - SSIM_SHARE * d_ssim
                kept = load(photo, last * width + x) != 0
                store(d_image, channel * photo.size + last * width + x, kept * (weight * gradient))
        sums[job] = total(loss)


class Photometric:
    def __init__(self) -> None:
        self._buffer = Buffers()

    def __call__(self, colour: Array, view: View, d_colour: Array) -> float:
        """The loss of the first three planes of `colour`; their gradient is written to `d_colour`."""
        height, width = view.colour.shape
        sums, weight = np.empty(3 * -(-height // _BAND)), 1 / (3 * view.kept)
        scratch = self._buffer("rings", thread_count(), _MAPS * _RING, width + 3 * LANES)
        run(_compare, len(sums), colour, view.colour, weight, d_colour, sums, scratch)
        return float(sums.sum() * weight)
