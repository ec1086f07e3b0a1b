"""The losses of `train.photometric` and `train.depth_loss` on the card, with their gradients.

SSIM is one blur, and its gradient another. A thread walks down a column of a strip. It blurs each line across from
its neighbours' pixels, and carries the sums of the lines that are not yet complete.
"""

from typing import Any

import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import INTERPRETED, Block, Pointer, gpu_kernel, programs
from fewsplat.raster.gpu.layout import chunk, zeros
from fewsplat.train.depth_loss import COVERED, depth_error
from fewsplat.train.gpu.card import Order
from fewsplat.train.photometric import RADIUS, SSIM_SHARE, TAPS, WINDOW, similarity

PIXELS = 1024
"""Pixels in one program of a kernel that treats each alone."""
# A program's columns, lines in a strip, channels and strips. The interpreter pays by the program and by the line.
_WIDE, _HIGH, _CHANNELS, _STRIPS = (32, 2, 4, 16) if INTERPRETED else (128, 24, 1, 1)
_THREADS = _WIDE * _CHANNELS * _STRIPS
_WINDOW = tuple(WINDOW.tolist())


def _strip(width: Block) -> Any:
    """Each thread's column and channel, whether they exist, and its strip's first line."""
    k = tl.arange(0, _THREADS)
    x, channel = tl.program_id(1) * _WIDE + k % _WIDE, tl.program_id(0) * _CHANNELS + k // _WIDE % _CHANNELS
    return x, channel, (x < width) & (channel < 3), (tl.program_id(2) * _STRIPS + k // (_WIDE * _CHANNELS)) * _HIGH


def _neighbours(x: Block, exists: Block, width: Block) -> Any:
    """For each tap, whether it is within the line."""
    near: Any = ()
    for k in tl.static_range(-RADIUS, RADIUS + 1):
        near += (exists & (x + k >= 0) & (x + k < width),)
    return near


def _down(waiting: Any, line: Any) -> Any:
    """Add a line of each map to the sums that wait for it. The first of them, `RADIUS` lines up, is then complete."""
    sums: Any = ()
    for k in tl.static_range(TAPS * len(line)):
        share = _WINDOW[k // len(line)] * line[k % len(line)]
        sums += (waiting[k] + share if k < len(waiting) else share,)
    return sums[: len(line)], sums[len(line) :]


def _pixel(image: Pointer, photo: Pointer, channel: Block, inside: Block) -> tuple[Block, Block, Block]:
    """The render's value, the photo's, and whether they count."""
    packed, value = tl.load(photo, inside, 0), tl.load(image, inside, 0.0)
    return tl.where(packed != 0, value, 0.0), (packed >> 8 * channel & 255) * (1 / 255), packed != 0


@gpu_kernel()
def _compare(
    image: Pointer, photo: Pointer, width: int, height: int, weight: Pointer, slopes: Pointer, loss: Pointer
) -> None:
    """Write SSIM's three derivatives for each channel, as (3, 3, height, width) `slopes`."""
    (x, channel, exists, top), area = _strip(width), tl.cast(width, tl.int64) * height
    near, waiting, error = (
        _neighbours(x, exists, width),
        zeros(4 * (TAPS - 1), _THREADS),
        tl.full((_THREADS,), 0.0, tl.float32),
    )
    for line in range(-RADIUS, _HIGH + RADIUS):
        y = top + line
        at, (a, b, c, d) = photo + (y * width + x), zeros(4, _THREADS)
        drawn, within = image + channel * area + (y * width + x), (y >= 0) & (y < height)
        for k in tl.static_range(-RADIUS, RADIUS + 1):
            pixel = _pixel(drawn + k, at + k, channel, within & near[k + RADIUS])
            p, q = _WINDOW[k + RADIUS] * pixel[0], _WINDOW[k + RADIUS] * pixel[1]
            a, b, c, d = a + p, b + q, c + p * pixel[0] + q * pixel[1], d + p * pixel[1]
        means, waiting = _down(waiting, (a, b, c, d))
        own, place = exists & (line >= RADIUS) & (y - RADIUS < height), (y - RADIUS) * width + x
        kept, result = tl.load(photo + place, own, 0) != 0, similarity(means[0], means[1], means[2], means[3])
        for m in tl.static_range(3):
            tl.store(slopes + (3 * m + channel) * area + place, tl.where(kept, result[1 + m], 0.0), own)
        error += tl.where(kept, 1.0 - result[0], 0.0)
    tl.atomic_add(loss, SSIM_SHARE * tl.load(weight) * tl.sum(error, 0), sem="relaxed")


@gpu_kernel()
def _compare_backward(
    image: Pointer,
    photo: Pointer,
    width: int,
    height: int,
    weight: Pointer,
    slopes: Pointer,
    loss: Pointer,
    d_image: Pointer,
) -> None:
    (x, channel, exists, top), area, scale = _strip(width), tl.cast(width, tl.int64) * height, tl.load(weight)
    near, waiting, error = (
        _neighbours(x, exists, width),
        zeros(3 * (TAPS - 1), _THREADS),
        tl.full((_THREADS,), 0.0, tl.float32),
    )
    for line in range(-RADIUS, _HIGH + RADIUS):
        y = top + line
        own, place = exists & (line >= RADIUS) & (y - RADIUS < height), (y - RADIUS) * width + x
        p, q, kept = _pixel(image + channel * area + place, photo + place, channel, own)
        within = (y >= 0) & (y < height)
        blurred: Any = ()
        for m in tl.static_range(3):
            at, total = slopes + (3 * m + channel) * area + (y * width + x), tl.full((_THREADS,), 0.0, tl.float32)
            for k in tl.static_range(-RADIUS, RADIUS + 1):
                total += _WINDOW[k + RADIUS] * tl.load(at + k, within & near[k + RADIUS], 0.0)
            blurred += (total,)
        d, waiting = _down(waiting, blurred)
        sign = (p > q).to(tl.float32) - (p < q).to(tl.float32)
        gradient = (1 - SSIM_SHARE) * sign - SSIM_SHARE * (d[0] + 2.0 * p * d[1] + q * d[2])
        tl.store(d_image + channel * area + place, tl.where(kept, scale * gradient, 0.0), own)
        error += tl.abs(p - q)
    tl.atomic_add(loss, (1 - SSIM_SHARE) * scale * tl.sum(error, 0), sem="relaxed")


@gpu_kernel()
def _depth(planes: Pointer, targets: Pointer, pixels: int, weight: Pointer, d_planes: Pointer, loss: Pointer) -> None:
    i, exists = chunk(pixels, PIXELS)
    target, alpha = tl.load(targets + i, exists, 0.0), tl.load(planes + pixels + i, exists, 0.0)
    counts, share = (target > 0.0) & (alpha > COVERED), tl.load(weight)
    error, d_blended, d_alpha = depth_error(tl.load(planes + i, exists, 0.0), alpha, target)
    tl.store(d_planes + i, tl.where(counts, share * d_blended, 0.0), exists)
    emptiness, changed = tl.maximum(-target, 0.0), counts | (target < 0.0)
    d_alpha = tl.load(d_planes + pixels + i, changed, 0.0) + tl.where(counts, share * d_alpha, emptiness)
    tl.store(d_planes + pixels + i, d_alpha, changed)
    tl.atomic_add(loss, tl.sum(tl.where(counts, share * error, emptiness * alpha), 0), sem="relaxed")


def colour_loss(colour: Tensor, order: Order, d_image: Tensor, loss: Tensor) -> None:
    """Add its value to `loss`, and write the first three planes of `d_image`."""
    height, width = colour.shape[1:]
    strips = programs(3, _CHANNELS), programs(width, _WIDE), programs(height, _HIGH * _STRIPS)
    inputs = colour.contiguous(), order.arrays["colour"], width, height, order.colour_weight
    slopes = colour.new_empty(3, *colour.shape)
    _compare(strips, *inputs, slopes, loss)
    _compare_backward(strips, *inputs, slopes, loss, d_image)


def depth_loss(image: Tensor, order: Order, d_image: Tensor, loss: Tensor) -> None:
    """Likewise, for the depth's plane of `d_image`. It adds to alpha's."""
    pixels = image[0].numel()
    inputs = image[-2:], order.arrays["depth"], pixels, order.depth_weight
    _depth(programs(pixels, PIXELS), *inputs, d_image[-2:], loss)
