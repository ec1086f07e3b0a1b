"""The moving appearance: the table's Gaussians at a view's time, by the model of `scene.motion`.

Its columns are "velocities", in a Gaussian's own "pixel" for each frame, "times" and log "durations".
"""

from collections.abc import Sequence

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, ints, maximum, minimum, where
from fewsplat.kernels.memory import gather
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import apply, dot, mix, plus
from fewsplat.raster import inputs as at
from fewsplat.raster.cpu.layout import broadcast, chunk_range, row, set_row, vector
from fewsplat.raster.cpu.rasteriser import Buffers, chunks
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.scene.motion import LEAST_PRESENCE
from fewsplat.train.colour import PlainColour
from fewsplat.train.table import Table
from fewsplat.train.view import View

_COLUMNS = "means", "opacities", "pixel", "velocities", "times", "durations"
_LEAST = float(np.log(LEAST_PRESENCE))
_CLEAR = -40.0  # an opacity logit that the rasteriser skips


@inline
def _window(columns: tuple[Array, ...], i: int, time: float) -> tuple[Lanes, Lanes, Lanes]:
    """The frames since each Gaussian's time, the log of its presence, and that log's derivative by them."""
    elapsed, haste = time - row(columns[4], 0, i), (-row(columns[5], 0, i)).exp()
    u = elapsed * haste
    return elapsed, -(u * u) * (u * u), -4.0 * u * u * u * haste


@inline
def _odds(logit: Lanes, log_presence: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The stored odds against opacity, the presence, and their odds at this time, times the presence."""
    against, presence = (-minimum(logit, 12.0)).exp(), minimum(log_presence.exp(), 1.0)
    return against, presence, against + (1.0 - presence)


@kernel
def _slice(
    queue: Array,
    count: int,
    columns: tuple[Array, ...],
    time: float,
    view: Array,
    wall: Array,  # (H, W): the depth behind which the background hides a Gaussian
    means: Array,
    opacities: Array,
) -> None:
    turn = broadcast(view, at.ROTATION), broadcast(view, at.ROTATION + 3), broadcast(view, at.ROTATION + 6)
    for job in jobs(queue):
        for i in chunk_range(job, count):
            elapsed, log_presence, _ = _window(columns, i, time)
            shown = log_presence > _LEAST
            if not bits(shown):
                set_row(opacities, 0, i, floats(_CLEAR))
                continue
            mean = mix(floats(1.0), vector(columns[0], i), elapsed * row(columns[2], 0, i), vector(columns[3], i))
            x, y, z = plus(apply(turn, mean), broadcast(view, at.TRANSLATION))
            x = minimum(maximum(x / z * view[at.FOCAL] + view[at.PRINCIPAL], 0.0), wall.shape[1] - 1.0)
            y = minimum(maximum(y / z * view[at.FOCAL + 1] + view[at.PRINCIPAL + 1], 0.0), len(wall) - 1.0)
            shown &= z < gather(wall, ints(y) * wall.shape[1] + ints(x))
            odds = _odds(row(columns[1], 0, i), log_presence)[2]
            set_row(opacities, 0, i, where(shown, log_presence - 0.69314718 * odds.log2(), _CLEAR))
            for axis, value in enumerate(mean):
                set_row(means, axis, i, value)


@kernel
def _slice_backward(
    queue: Array,
    count: int,
    columns: tuple[Array, ...],
    time: float,
    seen: Array,
    d_means: Array,
    d_opacities: Array,  # of the view's, and then of the stored ones
    d_velocities: Array,
    d_times: Array,
    d_durations: Array,
) -> None:
    for job in jobs(queue):
        for i in chunk_range(job, count):
            if not seen[i // LANES]:
                continue
            elapsed, log_presence, slope = _window(columns, i, time)
            against, presence, odds = _odds(row(columns[1], 0, i), log_presence)
            d_logit, d_mean, pixel = row(d_opacities, 0, i), vector(d_means, i), row(columns[2], 0, i)
            d_elapsed = d_logit * (1.0 + presence / odds) * slope
            set_row(d_opacities, 0, i, d_logit * against / odds)
            set_row(d_durations, 0, i, -d_elapsed * elapsed)
            set_row(d_times, 0, i, -d_elapsed - pixel * dot(d_mean, vector(columns[3], i)))
            for axis, value in enumerate(d_mean):
                set_row(d_velocities, axis, i, value * elapsed * pixel)


class Moving:
    """`walls` has, for each camera, the float32 depth beyond which a Gaussian is hidden by the background."""

    def __init__(self, walls: Sequence[Array]) -> None:
        self._walls, self._colour, self._buffer = walls, PlainColour(0), Buffers()

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats:
        self._inputs = table.count, tuple(table[name] for name in _COLUMNS), float(view.time)
        means, opacities = (self._buffer(name, *table[name].shape) for name in _COLUMNS[:2])
        run(_slice, chunks(table.count), *self._inputs, frustum.packed, self._walls[view.photo], means, opacities)
        return self._colour.forward(table, view, frustum)._replace(means=means, opacities=opacities)

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        gradients, d_centre = self._colour.backward(table, d_splats, seen)
        own = {name: self._buffer(f"d_{name}", *table[name].shape) for name in _COLUMNS[3:]}
        outputs = d_splats.means, d_splats.opacities, *own.values()
        run(_slice_backward, chunks(table.count), *self._inputs, seen, *outputs)
        return gradients | own, d_centre
