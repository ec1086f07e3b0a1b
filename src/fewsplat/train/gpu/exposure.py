"""The plain composition on the card, as in `train.exposure`."""

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Pointer, gpu_kernel, programs, uploaded
from fewsplat.raster.gpu.layout import chunk
from fewsplat.train.adam import PhotoValues
from fewsplat.train.gpu.adam import GpuPhotoValues
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.gpu.links import GpuComposition
from fewsplat.train.gpu.losses import PIXELS


@gpu_kernel()
def _compose(
    image: Pointer,
    pixels: int,
    log_gains: Pointer,
    photo: Pointer,
    background: Pointer,
    alpha: Pointer,
    colour: Pointer,
) -> None:
    i, exists = chunk(pixels, PIXELS)
    clear = 1.0 - tl.load(alpha + i, exists, 0.0)
    for c in tl.static_range(3):
        gain, at = tl.load(log_gains + 3 * tl.load(photo) + c).exp(), c * pixels + i
        tl.store(colour + at, gain * tl.load(image + at, exists, 0.0) + tl.load(background + c) * clear, exists)


@gpu_kernel()
def _compose_backward(
    image: Pointer,
    pixels: int,
    log_gains: Pointer,
    photo: Pointer,
    background: Pointer,
    d_image: Pointer,
    d_alpha: Pointer,
    d_log_gains: Pointer,  # added to
) -> None:
    i, exists = chunk(pixels, PIXELS)
    d_clear = tl.full((PIXELS,), 0.0, tl.float32)
    for c in tl.static_range(3):
        gain, at = tl.load(log_gains + 3 * tl.load(photo) + c).exp(), c * pixels + i
        d_colour = tl.load(d_image + at, exists, 0.0)
        d_clear += tl.load(background + c) * d_colour
        tl.store(d_image + at, gain * d_colour, exists)
        tl.atomic_add(d_log_gains + c, gain * tl.sum(d_colour * tl.load(image + at, exists, 0.0), 0), sem="relaxed")
    tl.store(d_alpha + i, -d_clear, exists)


class GpuExposure(GpuComposition):
    def __init__(self, card: Card, parameters: PhotoValues, rate: float) -> None:
        self._parameters, self._rate = GpuPhotoValues(card, parameters), uploaded(np.array([rate]), torch.float32)

    def forward(self, image: Tensor, order: Order) -> Tensor:
        self._inputs = image, image[0].numel(), self._parameters.values, order.photo, order.noise
        colour = torch.empty_like(image[:3])
        _compose(programs(image[0].numel(), PIXELS), *self._inputs, image[-1], colour)
        return colour

    def backward(self, order: Order, d_image: Tensor) -> None:
        d_log_gains, log_gains = d_image.new_zeros(3), self._parameters.values
        _compose_backward(programs(d_image[0].numel(), PIXELS), *self._inputs, d_image, d_image[-1], d_log_gains)
        self._parameters.update(order.photo, d_log_gains, self._rate)
        log_gains -= log_gains.mean(0)
