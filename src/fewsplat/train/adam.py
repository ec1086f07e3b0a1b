"""Adam, for a table's columns and for the few values that belong to a photo."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, minimum, where
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import chunk_range, row, set_row, was_seen
from fewsplat.raster.cpu.rasteriser import chunks
from fewsplat.train.table import Table

BETA1, BETA2 = 0.9, 0.99
_TINY = 1e-30  # keeps the second moment from zero, and both moments from the slow denormal range


@inline
def moments(first: Lanes, second: Lanes, gradient: Lanes) -> tuple[Lanes, Lanes]:
    first = BETA1 * first + ((1 - BETA1) * gradient + _TINY)
    return first, BETA2 * second + ((1 - BETA2) * gradient * gradient + _TINY)


@inline
def descent(first: Lanes, second: Lanes, pace: Lanes, rate: float, drift: float) -> Lanes:
    return floats(rate) * (pace * first / second.sqrt() + drift)


@inline
def counted(first: Lanes, second: Lanes, live: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The weights 1 - beta ** steps, by which the moments fall short, a step on; and the factor that mends that."""
    first = where(live, first + (1 - BETA1) * (1.0 - first), first)
    second = where(live, second + (1 - BETA2) * (1.0 - second), second)
    return first, second, second.sqrt() / first


@inline
def _any_seen(seen: Array, job: int, count: int) -> bool:
    found = 0
    for i in chunk_range(job, count):
        found |= seen[i // LANES]
    return found != 0


@kernel
def _update(
    queue: Array,
    count: int,
    seen: Array,
    pace: Array,  # (1, capacity): each Gaussian's own factor on the step
    rate: float,
    drift: float,
    values: Array,
    gradients: Array,
    firsts: Array,
    seconds: Array,
) -> None:
    for job in jobs(queue):
        if not _any_seen(seen, job, count):
            continue
        for k in range(len(values)):
            for i in chunk_range(job, count):
                if seen[i // LANES]:
                    gradient = row(gradients, k, i)
                    live = was_seen(seen, i) & (gradient * 0.0 == 0.0)
                    old = row(firsts, k, i), row(seconds, k, i)
                    first, second = moments(*old, gradient)
                    set_row(firsts, k, i, where(live, first, old[0]))
                    set_row(seconds, k, i, where(live, second, old[1]))
                    step = descent(first, second, row(pace, 0, i), rate, drift)
                    set_row(values, k, i, row(values, k, i) - live * step)


@kernel
def _count_step(queue: Array, count: int, seen: Array, weights: Array, pace: Array, factors: Array) -> None:
    for job in jobs(queue):
        for i in chunk_range(job, count):
            if not seen[i // LANES]:
                continue
            first, second, factor = counted(row(weights, 0, i), row(weights, 1, i), was_seen(seen, i))
            set_row(weights, 0, i, first)
            set_row(weights, 1, i, second)
            set_row(factors, 0, i, factor)
            set_row(factors, 1, i, factor * row(pace, 0, i))


@kernel
def _cap(queue: Array, count: int, seen: Array, scales: Array, largest: Array) -> None:
    for job in jobs(queue):
        for i in chunk_range(job, count):
            if seen[i // LANES]:
                for k in range(3):
                    set_row(scales, k, i, minimum(row(largest, 0, i), row(scales, k, i)))


def column_steps(table: Any, gradients: dict[str, Any], rates: dict[str, Any]) -> Iterator[tuple[Any, ...]]:
    """For each gradient: its pace, rate and drift, then the values, the gradient and its two moments.

    A position's step is multiplied by its Gaussian's `pace`, and opacity is pulled down by the share `rates["fade"]`
    of a full step.
    """
    factors = table["adam.factors"]
    for name, gradient in gradients.items():
        state = (table.column(f"{name}.{part}", len(table[name]))[: len(gradient)] for part in ("first", "second"))
        pace, drift = (
            factors[1:] if name == "means" else factors[:1],
            rates.get("fade") if name == "opacities" else None,
        )
        yield pace, rates[name], drift, table[name][: len(gradient)], gradient, *state


def update_columns(table: Table, gradients: dict[str, Array], rates: dict[str, float], seen: Array) -> None:
    """One step on the Gaussians that the view saw; the others keep their values and moments.

    Each Gaussian counts its own steps, so one that is new or seldom seen takes steps of the same size as the rest.
    """
    factors, count = table.column("adam.factors", 2), table.count
    run(_count_step, chunks(count), count, seen, table.column("adam.weights", 2), table["pace"], factors)
    for pace, rate, drift, *columns in column_steps(table, gradients, rates):
        run(_update, chunks(count), count, seen, pace, rate, drift or 0.0, *columns)
    if "largest" in table.columns:
        run(_cap, chunks(count), count, seen, table["scales"], table["largest"])


class PhotoValues:
    """A row of values for each photo, starting at zero, each row with its own Adam."""

    def __init__(self, photos: int, width: int) -> None:
        self.state = np.zeros((4, photos, width))
        self.values, self._first, self._second, self._steps = self.state

    def update(self, photo: int, gradient: Array, rate: float | Array, epsilon: float = 0.0) -> None:
        if np.isfinite(gradient).all():
            first, second = moments(self._first[photo], self._second[photo], gradient)
            self._first[photo], self._second[photo] = first, second
            self._steps[photo] += 1
            steps = self._steps[photo]
            self.values[photo] -= rate * first / (1 - BETA1**steps) / (np.sqrt(second / (1 - BETA2**steps)) + epsilon)
