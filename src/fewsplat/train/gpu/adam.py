"""Adam on the card, as in `train.adam`."""

import math
from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel, programs
from fewsplat.raster.gpu.layout import CHUNK, Column, chunk, column, row, rows, set_row
from fewsplat.train.adam import BETA1, BETA2, PhotoValues, column_steps, counted, descent, moments
from fewsplat.train.gpu.card import Card

_LOG_BETA1, _LOG_BETA2 = math.log(BETA1), math.log(BETA2)


@gpu_kernel()
def _count_step(count: int, seen: Pointer, weights: Column, pace: Column, factors: Column) -> None:
    i, exists = chunk(count)
    live = tl.load(seen + i, exists, 0) > 0
    first, second, factor = counted(row(weights, 0, i, live), row(weights, 1, i, live), live)
    set_row(weights, 0, i, live, first)
    set_row(weights, 1, i, live, second)
    set_row(factors, 0, i, live, factor)
    set_row(factors, 1, i, live, factor * row(pace, 0, i, live))


def count_step(table: Card, seen: Tensor) -> None:
    """Before any column is updated."""
    counts = table.column("adam.weights", 2), table["pace"], table.column("adam.factors", 2)
    _count_step(programs(table.count, CHUNK), table.count, seen, *map(column, counts))


def optimisers(table: Card, gradients: dict[str, Tensor], rates: dict[str, Tensor]) -> tuple[Any, ...]:
    """What `descend` takes for each column: the pace, the rates, the values, their gradients and the two moments."""
    return tuple(
        (pace, (rate,) if drift is None else (rate, drift), *map(column, columns))
        for pace, rate, drift, *columns in column_steps(table, gradients, rates)
    )


def descend(optimiser: Any, first: Block, i: Block, seen: Block, values: Any, gradients: Any) -> None:
    """Update a few rows of a column, from `first` on. All are read before any is written, so the reads overlap."""
    paces, rates, stored, _, means, squares = optimiser
    pace, rate, drift = tl.load(paces + i, seen, 0.0), tl.load(rates[0]), tl.load(rates[1]) if len(rates) > 1 else 0.0
    firsts, seconds = rows(means, first, len(values), i, seen), rows(squares, first, len(values), i, seen)
    for k in tl.static_range(len(values)):
        mean, square = moments(firsts[k], seconds[k], gradients[k])
        live = seen & (gradients[k] * 0.0 == 0.0)
        set_row(means, first + k, i, live, mean)
        set_row(squares, first + k, i, live, square)
        set_row(stored, first + k, i, live, values[k] - descent(mean, square, pace, rate, drift))


@gpu_kernel()
def _update(count: int, seen: Pointer, columns: tuple[Any, ...], widths: Constant) -> None:
    i, exists = chunk(count)
    live = tl.load(seen + i, exists, 0) > 0
    for c in tl.static_range(len(columns)):
        values, gradients = rows(columns[c][2], 0, widths[c], i, live), rows(columns[c][3], 0, widths[c], i, live)
        descend(columns[c], 0, i, live, values, gradients)


def update_columns(table: Card, gradients: dict[str, Tensor], rates: dict[str, Tensor], seen: Tensor) -> None:
    widths = tuple(map(len, gradients.values()))
    _update(programs(table.count, CHUNK), table.count, seen, optimisers(table, gradients, rates), widths)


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
