"""The moving appearance: the table's Gaussians at a view's time, by the model of `scene.motion`.

Its columns are "velocities", in a Gaussian's own "pixel" for each frame, "times" and log "durations".
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, ints, maximum, minimum, where
from fewsplat.kernels.memory import gather
from fewsplat.kernels.threads import jobs, run
from fewsplat.kernels.vectors import Vector, apply, broadcast, dot, plus, scaled
from fewsplat.raster import inputs as at
from fewsplat.raster.cpu.layout import chunk_range, row, set_row, vector
from fewsplat.raster.cpu.rasteriser import Buffers, chunks
from fewsplat.raster.footprint import camera_rotation
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.scene.motion import LEAST_PRESENCE
from fewsplat.train.colour import PlainColour
from fewsplat.train.table import Table
from fewsplat.train.view import View

COLUMNS = "means", "opacities", "pixel", "velocities", "times", "durations"
LEAST = float(np.log(LEAST_PRESENCE))
CLEAR = -40.0  # an opacity logit that the rasteriser skips
_SOLID = 6e-6  # the least odds against opacity, so that they never round to zero


@inline
def window(elapsed: Lanes, log_duration: Lanes) -> tuple[Lanes, Lanes]:
    """The log of a Gaussian's presence `elapsed` frames after its time, and that log's derivative by them."""
    haste = (-log_duration).exp()
    u = elapsed * haste
    return -(u * u) * (u * u), -4.0 * u * u * u * haste


@inline
def moved(mean: Vector, velocity: Vector, pixel: Lanes, elapsed: Lanes) -> Vector:
    return plus(mean, scaled(elapsed * pixel, velocity))


@inline
def sighting(mean: Vector, view: Any) -> tuple[Lanes, Lanes]:
    """The index of the nearest pixel to a point, and the point's depth."""
    x, y, z = plus(apply(camera_rotation(view), mean), broadcast(view, at.TRANSLATION))
    x = minimum(maximum(x / z * view[at.FOCAL] + view[at.PRINCIPAL], 0.0), view[at.SIZE] - 1.0)
    y = minimum(maximum(y / z * view[at.FOCAL + 1] + view[at.PRINCIPAL + 1], 0.0), view[at.SIZE + 1] - 1.0)
    return ints(y) * ints(view[at.SIZE]) + ints(x), z


@inline
def _odds(logit: Lanes, log_presence: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The stored odds against opacity, the presence, and their odds at this time, times the presence."""
    against, presence = (-logit).exp(), log_presence.exp()
    return against, presence, against + _SOLID + maximum(1.0 - presence, 0.0)


@inline
def faded(logit: Lanes, log_presence: Lanes) -> Lanes:
    """The logit of opacity times presence."""
    return log_presence - 0.69314718 * _odds(logit, log_presence)[2].log2()


@inline
def slice_backward(
    logit: Lanes, velocity: Vector, pixel: Lanes, elapsed: Lanes, log_duration: Lanes, d_faded: Lanes, d_moved: Vector
) -> tuple[Lanes, Vector, Lanes, Lanes]:
    """The gradients of the stored logit, velocity, time and log duration. The mean's is `d_moved` itself."""
    log_presence, slope = window(elapsed, log_duration)
    against, presence, odds = _odds(logit, log_presence)
    d_elapsed = d_faded * (1.0 + presence / odds) * slope
    d_time = -d_elapsed - pixel * dot(d_moved, velocity)
    return d_faded * against / odds, scaled(elapsed * pixel, d_moved), d_time, -d_elapsed * elapsed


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
    centres, logits, pixels, velocities, times, durations = columns
    for job in jobs(queue):
        for i in chunk_range(job, count):
            elapsed = time - row(times, 0, i)
            log_presence = window(elapsed, row(durations, 0, i))[0]
            shown = log_presence > LEAST
            if not bits(shown):
                set_row(opacities, 0, i, floats(CLEAR))
                continue
            mean = moved(vector(centres, i), vector(velocities, i), row(pixels, 0, i), elapsed)
            place, z = sighting(mean, view)
            shown &= z < gather(wall, place)
            set_row(opacities, 0, i, where(shown, faded(row(logits, 0, i), log_presence), CLEAR))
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
    _, logits, pixels, velocities, times, durations = columns
    for job in jobs(queue):
        for i in chunk_range(job, count):
            if not seen[i // LANES]:
                continue
            d_logit, d_velocity, d_time, d_duration = slice_backward(
                row(logits, 0, i),
                vector(velocities, i),
                row(pixels, 0, i),
                time - row(times, 0, i),
                row(durations, 0, i),
                row(d_opacities, 0, i),
                vector(d_means, i),
            )
            set_row(d_opacities, 0, i, d_logit)
            set_row(d_times, 0, i, d_time)
            set_row(d_durations, 0, i, d_duration)
            for axis, value in enumerate(d_velocity):
                set_row(d_velocities, axis, i, value)


class Moving:
    """`walls` has, for each camera, the float32 depth beyond which a Gaussian is hidden by the background."""

    def __init__(self, walls: Sequence[Array]) -> None:
        self._walls, self._colour, self._buffer = walls, PlainColour(0), Buffers()

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats:
        self._inputs = table.count, tuple(table[name] for name in COLUMNS), float(view.time)
        means, opacities = (self._buffer(name, *table[name].shape) for name in COLUMNS[:2])
        run(_slice, chunks(table.count), *self._inputs, frustum.packed, self._walls[view.photo], means, opacities)
        return self._colour.forward(table, view, frustum)._replace(means=means, opacities=opacities)

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        gradients, d_centre = self._colour.backward(table, d_splats, seen)
        own = {name: self._buffer(f"d_{name}", *table[name].shape) for name in COLUMNS[3:]}
        outputs = d_splats.means, d_splats.opacities, *own.values()
        run(_slice_backward, chunks(table.count), *self._inputs, seen, *outputs)
        return gradients | own, d_centre

    def gpu(self, card: Any) -> Any:
        from fewsplat.train.motion.gpu import GpuMoving

        return GpuMoving(self._walls)
