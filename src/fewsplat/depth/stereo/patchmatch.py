"""PatchMatch: each pixel tries its neighbours' planes, other views' planes and random ones."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fewsplat.depth.stereo import cpu
from fewsplat.depth.stereo.level import Level
from fewsplat.depth.stereo.plan import Search
from fewsplat.depth.stereo.trials import BORROW, DRAW, NEIGHBOUR, NUDGE, Energy, Sweep
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.device import current
from fewsplat.runtime.kept import once
from fewsplat.runtime.progress import track

RUN_PIXELS = 2_000_000  # swept between two saves: a few seconds' work
_OFFSETS = (((-1, 0), (3, 0), (-5, -2), (2, 4)), ((1, 0), (-3, 0), (7, -2), (-2, 8)))


class Effort(NamedTuple):
    sweeps: int
    draws: int  # random depths a pixel tries in each sweep, alone and through a source


def match(level: Level, searches: Sequence[Search], effort: Effort, rng: np.random.Generator) -> None:
    """Improve the planes of `level` in place, sweeping down and up in turn."""
    sweeps = []
    for turn in range(effort.sweeps):
        # The views find their own depths first, or their agreement would prove nothing.
        energy = Energy() if 2 * turn >= effort.sweeps else Energy(disagreement=0.0)
        trials = [
            *((NEIGHBOUR, *offset) for offset in ((0, 0), (0, -1), *_OFFSETS[turn // 2 % 2])),
            *[(DRAW, 0, 1.5)] * effort.draws,
            *[(BORROW, 1, 0)] * effort.draws,
            *((BORROW, 0, 0), (NUDGE, 2, 1), (NUDGE, 0.5, 0.1), (NUDGE, 0.1, 0.5)),
        ]
        sweeps += [Sweep(s, energy, np.array(trials, np.float32), turn, int(rng.integers(2**30))) for s in searches]
    if current() == "cuda":
        from fewsplat.depth.stereo import gpu

        gpu.sweep_all(level, sweeps)
    else:
        label = f"Stereo at {max(max(search.width, search.height) for search in searches)} px"
        count = max(1, RUN_PIXELS // level.colours[0].size)
        runs = [sweeps[first : first + count] for first in range(0, len(sweeps), count)]
        for run in track(runs, label, len(runs)):
            for view, planes in once(partial(_swept, level, run)).items():
                level.planes[view] = planes


def _swept(level: Level, sweeps: Sequence[Sweep]) -> dict[int, Array]:
    """The planes that the sweeps changed, by view."""
    for sweep in sweeps:
        cpu.sweep(level, sweep)
    return {sweep.search.photo: level.planes[sweep.search.photo] for sweep in sweeps}
