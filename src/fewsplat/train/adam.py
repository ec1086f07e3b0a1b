"""Adam, for a table's columns and for the few values that belong to a photo."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, floats, where
from fewsplat.kernels.threads import jobs, run
from fewsplat.raster.cpu.layout import chunk_range, row, set_row, was_seen
from fewsplat.raster.cpu.rasteriser import chunks
from fewsplat.train.table import Table

BETA1, BETA2 = 0.9, 0.99
_TINY = 1e-30  # keeps the second moment from zero, and both moments from the slow denormal range


@inline
def moments(first: Lanes, second: Lanes, gradient: Lanes) -> tuple[Lanes, Lanes]:
    return BETA1 * first + ((1 - BETA1) * gradient + _TINY), BETA2 * second + (
        (1 - BETA2) * gradient * gradient + _TINY
    )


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
        for k in range(len(values)):
            for i in chunk_range(job, count):
                if seen[i // LANES]:
                    gradient = row(gradients, k, i)
                    live = was_seen(seen, i) & (gradient * 0.0 == 0.0)
                    old = row(firsts, k, i), row(seconds, k, i)
                    first, second = moments(*old, gradient)
                    set_row(firsts, k, i, where(live, first, old[0]))
                    set_row(seconds, k, i, where(live, second, old[1]))
                    step = floats(rate) * (row(pace, 0, i) * first / second.sqrt() + drift)
                    set_row(values, k, i, row(values, k, i) - live * step)


@kernel
def _count_step(queue: Array, count: int, seen: Array, weights: Array, pace: Array, factors: Array) -> None:
    """`weights` are 1 - beta ** steps, by which the moments fall short."""
    for job in jobs(queue):
        for i in chunk_range(job, count):
            live = was_seen(seen, i)
            first, second = row(weights, 0, i), row(weights, 1, i)
            first, second = (
                first + live * ((1 - BETA1) * (1.0 - first)),
                second + live * ((1 - BETA2) * (1.0 - second)),
            )
            set_row(weights, 0, i, first)
            set_row(weights, 1, i, second)
            factor = second.sqrt() / first
            set_row(factors, 0, i, factor)
            set_row(factors, 1, i, factor * row(pace, 0, i))


def update_columns(table: Table, gradients: dict[str, Array], rates: dict[str, float], seen: Array) -> None:
    """One step on the Gaussians that the view saw; the others keep their values and moments.

    Each Gaussian counts its own steps, so one that is new or seldom seen takes steps of the same size as
    the rest. Its position's step is also multiplied by its `pace`, and its opacity is pulled down by
    the share `rates["fade"]` of a full step.
    """
    factors, count = table.column("adam.factors", 2), table.count
    run(_count_step, chunks(count), count, seen, table.column("adam.weights", 2), table["pace"], factors)
    for name, gradient in gradients.items():
        state = (table.column(f"{name}.{part}", len(table[name]))[: len(gradient)] for part in ("first", "second"))
        pace = factors[1:] if name == "means" else factors[:1]
        step = pace, rates[name], rates.get("fade", 0.0) * (name == "opacities")
        run(_update, chunks(count), count, seen, *step, table[name][: len(gradient)], gradient, *state)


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
