"""The losses of `train.photometric` and `train.depth_loss` on the card, each with its gradient in one kernel."""

import numpy as np
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Block, Pointer, gpu_kernel, programs, uploaded
from fewsplat.raster.gpu.layout import chunk
from fewsplat.train.depth_loss import COVERED, depth_error
from fewsplat.train.gpu.card import Order
from fewsplat.train.photometric import RADIUS, SSIM_SHARE, WINDOW, similarity

PIXELS = 1024
"""Pixels in one program of a kernel that treats each alone."""
_SIDE = 64  # of the patch that a program reads
_MARGIN = 2 * RADIUS  # SSIM is one blur, and its gradient another
_INNER = _SIDE - 2 * _MARGIN
_TAPS = WINDOW.astype(np.float16).astype(np.float32)  # exact in TensorFloat-32, which keeps ten bits
_SCALE = float(_TAPS.sum(dtype=np.float64)) ** -2


def _down(patch: Block, band: Block) -> Block:
    """Blur the columns. Ten bits are too few for a variance, so the patch goes in as two parts."""
    high = (patch.to(tl.int32, bitcast=True) & -(1 << 13)).to(tl.float32, bitcast=True)
    return tl.dot(band, high, tl.dot(band, patch - high, input_precision="tf32"), input_precision="tf32")


def _blurred(patch: Block, band: Block) -> Block:
    """A blur is a product with a banded matrix in each direction, so it runs on the tensor cores."""
    return _SCALE * _down(_down(patch, band).T, band).T


@gpu_kernel(warps=8)
def _colour(
    image: Pointer,
    photo: Pointer,
    width: int,
    height: int,
    bands: Pointer,
    weight: Pointer,
    d_image: Pointer,
    loss: Pointer,
) -> None:
    k, channel = tl.arange(0, _SIDE), tl.program_id(2)
    x, y = tl.program_id(0) * _INNER - _MARGIN + k[None, :], tl.program_id(1) * _INNER - _MARGIN + k[:, None]
    inside, at = (x >= 0) & (x < width) & (y >= 0) & (y < height), (channel * height + y) * width + x
    packed, band = tl.load(photo + y * width + x, inside, 0), tl.load(bands + k[:, None] * _SIDE + k[None, :])
    kept = packed != 0
    p, q = tl.load(image + at, kept, 0.0), (packed >> 8 * channel & 255) * (1 / 255)
    value, d_mean, d_squares, d_products = similarity(
        _blurred(p, band), _blurred(q, band), _blurred(p * p + q * q, band), _blurred(p * q, band)
    )
    d_ssim = _blurred(tl.where(kept, d_mean, 0.0), band)
    d_ssim += 2.0 * p * _blurred(tl.where(kept, d_squares, 0.0), band)
    d_ssim += q * _blurred(tl.where(kept, d_products, 0.0), band)
    gradient = (1 - SSIM_SHARE) * ((p > q).to(tl.float32) - (p < q).to(tl.float32)) - SSIM_SHARE * d_ssim
    inner = (k >= _MARGIN) & (k < _SIDE - _MARGIN)
    own = inside & inner[:, None] & inner[None, :]
    tl.store(d_image + at, tl.where(kept, tl.load(weight) * gradient, 0.0), own)
    error = tl.where(own & kept, (1 - SSIM_SHARE) * (p - q).abs() + SSIM_SHARE * (1.0 - value), 0.0)
    tl.atomic_add(loss, tl.load(weight) * tl.sum(tl.sum(error, 1), 0), sem="relaxed")


@gpu_kernel()
def _depth(planes: Pointer, targets: Pointer, pixels: int, weight: Pointer, d_planes: Pointer, loss: Pointer) -> None:
    i, exists = chunk(pixels, PIXELS)
    target, alpha = tl.load(targets + i, exists, 0.0), tl.load(planes + pixels + i, exists, 0.0)
    counts, share = (target > 0.0) & (alpha > COVERED), tl.load(weight)
    error, d_blended, d_alpha = depth_error(tl.load(planes + i, exists, 0.0), alpha, target)
    tl.store(d_planes + i, tl.where(counts, share * d_blended, 0.0), exists)
    tl.store(d_planes + pixels + i, tl.load(d_planes + pixels + i, counts, 0.0) + share * d_alpha, counts)
    tl.atomic_add(loss, share * tl.sum(tl.where(counts, error, 0.0), 0), sem="relaxed")


class Losses:
    """Each adds its value to `loss`, and writes the planes of `d_image` that its CPU form does."""

    def __init__(self) -> None:
        diagonals = [tap * np.eye(_SIDE, k=k - RADIUS, dtype=np.float32) for k, tap in enumerate(_TAPS)]
        self._band = uploaded(np.sum(diagonals, axis=0))

    def colour(self, colour: Tensor, order: Order, d_image: Tensor, loss: Tensor) -> None:
        height, width = colour.shape[1:]
        inputs = colour.contiguous(), order.arrays["colour"], width, height, self._band, order.colour_weight
        _colour((programs(width, _INNER), programs(height, _INNER), 3), *inputs, d_image, loss)

    def depth(self, image: Tensor, order: Order, d_image: Tensor, loss: Tensor) -> None:
        pixels = image[0].numel()
        inputs = image[-2:], order.arrays["depth"], pixels, order.depth_weight
        _depth(programs(pixels, PIXELS), *inputs, d_image[-2:], loss)
