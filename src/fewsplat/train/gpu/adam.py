"""Adam on the card, as in `train.adam`."""

import math

import triton
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Constant, Pointer, gpu_kernel, programs
from fewsplat.raster.gpu.layout import Column, chunk, column, row, set_row
from fewsplat.train.adam import BETA1, BETA2, PhotoValues, column_steps, counted, descent, moments
from fewsplat.train.gpu.card import Card

_CHUNK, _ROWS = 256, 4  # the Gaussians, and the rows of a column, in one program
_LOG_BETA1, _LOG_BETA2 = math.log(BETA1), math.log(BETA2)


@gpu_kernel()
def _count_step(count: int, seen: Pointer, weights: Column, pace: Column, factors: Column) -> None:
    i, exists = chunk(count, _CHUNK)
    live = tl.load(seen + i, exists, 0) > 0
    first, second, factor = counted(row(weights, 0, i, live), row(weights, 1, i, live), live)
    set_row(weights, 0, i, live, first)
    set_row(weights, 1, i, live, second)
    set_row(factors, 0, i, live, factor)
    set_row(factors, 1, i, live, factor * row(pace, 0, i, live))


@gpu_kernel()
def _update(
    count: int,
    width: int,
    seen: Pointer,
    pace: Pointer,
    rate: Pointer,
    drift: Pointer,  # or None
    values: Column,
    gradients: Column,
    firsts: Column,
    seconds: Column,
) -> None:
    gaussians, exists = chunk(count, _CHUNK)
    shown = tl.load(seen + gaussians, exists, 0) > 0
    i, k = gaussians[None, :], (tl.program_id(1).to(tl.int64) * _ROWS + tl.arange(0, _ROWS))[:, None]
    live = shown[None, :] & (k < width)
    gradient, value = row(gradients, k, i, live), row(values, k, i, live)
    first, second = moments(row(firsts, k, i, live), row(seconds, k, i, live), gradient)
    own = tl.load(pace + gaussians, shown, 0.0)[None, :]
    step = descent(first, second, own, tl.load(rate), 0.0 if drift is None else tl.load(drift))
    live &= gradient * 0.0 == 0.0
    set_row(firsts, k, i, live, first)
    set_row(seconds, k, i, live, second)
    set_row(values, k, i, live, value - step)


def update_columns(table: Card, gradients: dict[str, Tensor], rates: dict[str, Tensor], seen: Tensor) -> None:
    counts = table.column("adam.weights", 2), table["pace"], table.column("adam.factors", 2)
    chunks = programs(table.count, _CHUNK)
    _count_step(chunks, table.count, seen, *map(column, counts))
    for pace, rate, drift, *columns in column_steps(table, gradients, rates):
        width = len(columns[0])
        _update((chunks, programs(width, _ROWS)), table.count, width, seen, pace, rate, drift, *map(column, columns))


@gpu_kernel()
def _update_photo(
    state: Pointer,  # (4, photos, width): the values, their two moments, and the steps taken
    plane: int,
    width: int,
    photo: Pointer,
    gradients: Pointer,
    rates: Pointer,
    rate_stride: int,
    epsilon: float,
    size: Constant,
) -> None:
    k = tl.arange(0, size)
    gradient, at = tl.load(gradients + k, k < width, 0.0), state + tl.load(photo) * width + k
    live = (k < width) & (gradient * 0.0 + tl.sum(gradient * 0.0, 0) == 0.0)
    first, second = moments(tl.load(at + plane, live, 0.0), tl.load(at + 2 * plane, live, 0.0), gradient)
    value, steps = tl.load(at, live, 0.0), tl.load(at + 3 * plane, live, 0.0) + 1.0
    spread = (second / (1.0 - (steps * _LOG_BETA2).exp())).sqrt() + epsilon
    value -= tl.load(rates + k * rate_stride, live, 0.0) * first / (1.0 - (steps * _LOG_BETA1).exp()) / spread
    tl.debug_barrier()  # a short row is held by several warps, which must all have read it
    tl.store(at, value, live)
    tl.store(at + plane, first, live)
    tl.store(at + 2 * plane, second, live)
    tl.store(at + 3 * plane, steps, live)


class GpuPhotoValues:
    def __init__(self, card: Card, parameters: PhotoValues) -> None:
        self._state = card.state(parameters.state)
        self.values = self._state[0]

    def update(self, photo: Tensor, gradient: Tensor, rate: Tensor, epsilon: float = 0.0) -> None:
        """`rate` has one value, or one for each of the row's."""
        width = self.values.shape[1]
        rest = gradient.contiguous(), rate.contiguous(), int(rate.numel() > 1), epsilon, triton.next_power_of_2(width)
        _update_photo(1, self._state, self.values.numel(), width, photo, *rest)
