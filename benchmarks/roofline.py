"""What share of this processor's limit each hot kernel reaches, on one thread.

python benchmarks/roofline.py

The limits are measured: independent multiply-adds, gathers from the first cache, and a pass over a large array.
A kernel's bound is the longest of the three times that its work would take at those rates.
Operations are on sixteen lanes, a multiply-add being one. They are counted by hand from the kernels' sources, times
the trips that the kernel really made; scalar work is not counted.
"""

import os

os.environ["NUMBA_NUM_THREADS"] = "1"

import sys
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import numpy as np
import street
from measure import heading, row

from fewsplat.capture.photo import Capture
from fewsplat.depth.estimate import estimate_priors
from fewsplat.kernels import threads
from fewsplat.kernels.lanes import LANES, floats, ints, total
from fewsplat.kernels.memory import gather, load, store, zeros
from fewsplat.train.loop import train
from fewsplat.train.settings import TrainSettings

import numba  # isort: skip


@numba.njit
def _multiply_adds(seed, trips):
    a, b, c, d, e, f = load(seed, 0), load(seed, 1), load(seed, 2), load(seed, 3), load(seed, 4), load(seed, 5)
    g, h, i, j, k, m = load(seed, 6), load(seed, 7), load(seed, 8), load(seed, 9), load(seed, 10), load(seed, 11)
    for _ in range(trips // 12):
        a, b, c, d, e, f = a * 0.9 + 1.0, b * 0.9 + 1.0, c * 0.9 + 1.0, d * 0.9 + 1.0, e * 0.9 + 1.0, f * 0.9 + 1.0
        g, h, i, j, k, m = g * 0.9 + 1.0, h * 0.9 + 1.0, i * 0.9 + 1.0, j * 0.9 + 1.0, k * 0.9 + 1.0, m * 0.9 + 1.0
    return total(a + b + c + d + e + f + g + h + i + j + k + m)


@numba.njit
def _gathers(table, trips):
    summed = floats(0)
    for trip in range(trips):
        summed += gather(table, ints(load(table, trip * LANES & 1023)))
    return total(summed)


@numba.njit
def _stream(values):
    for at in range(0, len(values), LANES):
        store(values, at, load(values, at) + 1.0)


def _best(function, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        function()
        times.append(time.thread_time() - start)
    return min(times)


@cache
def bandwidth(megabytes):
    """Bytes a second, read and written, over an array of this size."""
    values = zeros(megabytes * 2**18)
    return 2 * values.nbytes / _best(partial(_stream, values))


# For each kernel, from its arguments: (operations, gathers, bytes that it must read or write).


def _blend(block, pair, backward, starts, entries, records, touched, image, *_):
    blocks, pairs = np.bitwise_count(touched.view(np.uint64)).sum(), len(entries)
    return block * int(blocks) + pair * pairs, 0, (80 + 64 * backward) * pairs + (1 + backward) * image.nbytes


def _project(splats, count, *_):
    return 320 * count / LANES, 0, count * (56 + 76)


def _project_backward(splats, count, activated, view, seen, slots, owners, *_):
    shown = np.count_nonzero(seen)
    return 490 * shown + len(owners), 0, shown * LANES * (44 + 56) + 68 * len(owners)


def _sort(starts, owners, entries, *_):
    return 0, 0, 20 * len(entries)


def _adam(count, seen, pace, rate, drift, values, *_):
    vectors = len(values) * np.count_nonzero(seen)
    return 16 * vectors, 0, 28 * LANES * vectors


def _photometric(image, photo, *_):
    return 236 * 3 * photo.size / LANES, 0, 28 * photo.size


def _sweep(colours, quads, planes, before, search, energy, trials, *_):
    """At most: a trial that no lane can win is skipped, and so is a source that shows none of them."""
    windows = search.width * search.height / LANES * len(trials) * len(search.links)
    return 720 * windows, 19 * windows, 24 * search.width * search.height * (1 + len(search.links))


WORK = {
    "project.project": ("Project", _project),
    "binning.sort": ("Sort", _sort),
    "blend.forward": ("Blend", partial(_blend, 28, 20, False)),
    "photometric._compare": ("L1 and SSIM", _photometric),
    "blend.backward": ("Blend, backward", partial(_blend, 45, 50, True)),
    "project.project_backward": ("Project, backward", _project_backward),
    "adam._update": ("Adam", _adam),
    "cpu._sweep": ("PatchMatch, at most", _sweep),
}


def watched(function):
    """For each kernel that `function` runs: its seconds, and its work."""
    sums, run = defaultdict(lambda: np.zeros(4)), threads.run

    def timed(kernel, count, *arguments):
        seconds = _best(partial(run, kernel, count, *arguments), 1)
        name = f"{kernel.py_func.__module__.rpartition('.')[2]}.{kernel.py_func.__name__}"
        sums[name] += seconds, *(WORK[name][1](*arguments) if name in WORK else (0, 0, 0))

    with ExitStack() as patches:
        for module in [module for module in sys.modules.values() if vars(module).get("run") is run]:
            patches.enter_context(patch.object(module, "run", timed))
        function()
    return sums


def main() -> None:
    table, trips = np.random.default_rng(0).uniform(0, 1024, 1024 + LANES).astype(np.float32), 12_000_000
    adds, gathers = (trips / _best(partial(loop, table, trips)) for loop in (_multiply_adds, _gathers))
    heading("Limit of one core", "Measured")
    row("Multiply-adds, GFLOP/s", round(2 * LANES * adds / 1e9))
    row("Gathers of sixteen, millions a second", round(gathers / 1e6))
    row("Last cache (16 MB), GB/s", round(bandwidth(16) / 1e9))
    row("Memory (256 MB), GB/s", round(bandwidth(256) / 1e9))

    capture = Capture(tuple(street.photo_at(place, 512, 512) for place in range(3)), posed=True)

    def fit(steps):
        train(capture, estimate_priors(capture), TrainSettings(steps=steps))

    fit(1)  # compiles
    sums = watched(partial(fit, None))
    heading("Kernel", "Share of the fit's kernels", "Arithmetic", "Gathers", "Memory", "Share of its bound")
    whole = sum(seconds for seconds, *_ in sums.values())
    for name, (label, _) in WORK.items():
        seconds, *work = sums[name]
        # A step touches more than the last cache holds, so each kernel finds its arrays in memory.
        shares = np.divide(work, (adds, gathers, bandwidth(256))) / seconds
        row(label, *(f"{share:.0%}" if share else "" for share in (seconds / whole, *shares, shares.max())))


if __name__ == "__main__":
    main()
