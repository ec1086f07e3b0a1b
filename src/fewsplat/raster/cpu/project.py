"""Gaussians to footprint records, sixteen at a time, and the gradients back."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, ints, lane_index
from fewsplat.kernels.memory import load, pointer, stack, store
from fewsplat.kernels.shuffles import totals, transpose
from fewsplat.kernels.threads import jobs, thread_index
from fewsplat.kernels.vectors import Vector
from fewsplat.raster.cpu.cull import out_of_view
from fewsplat.raster.cpu.layout import SQUARE, TILE, chunk_range, row, set_row, vector, was_seen
from fewsplat.raster.footprint import HEAD, footprint, projected, projected_backward
from fewsplat.raster.inputs import Splats

_CLEAR = -30.0  # an opacity logit that cannot show


@inline
def _projected(splats: Splats, i: int, activated: bool, view: Array) -> Any:
    quat = row(splats.quats, 0, i), row(splats.quats, 1, i), row(splats.quats, 2, i), row(splats.quats, 3, i)
    mean, scale, opacity = vector(splats.means, i), vector(splats.scales, i), row(splats.opacities, 0, i)
    return projected(mean, quat, scale, opacity, activated, view)


@inline
def _tile_span(visible: Lanes, pixels: tuple[Lanes, Lanes]) -> Lanes:
    """The first and last tile, as two 16-bit halves."""
    return ints(visible * pixels[0] * (1 / TILE)) | (ints(visible * pixels[1] * (1 / TILE)) << 16)


@kernel
def project(
    queue: Array,
    splats: Splats,
    count: int,
    activated: bool,
    view: Array,
    records: Array,  # (capacity, stride)
    spans: Array,  # (2, capacity) int32: tiles in x and in y
    depths: Array,  # (capacity,)
    seen: Array,  # (capacity / 16,) int32: a bit for each Gaussian that reaches the image
    tally: Array,  # (jobs, tiles down, tiles across) int32: how many of a job's Gaussians each tile gets
    scratch: Array,  # (threads, stride, 16)
) -> None:
    fields = pointer(scratch[thread_index(queue)], 0)
    stride, channels = records.shape[1], len(splats.features)
    for job in jobs(queue):
        counts = pointer(tally[job], 0)
        for tile in range(tally[job].size):
            counts[tile] = 0
        for i in chunk_range(job, count):
            clear = not bits(row(splats.opacities, 0, i) > _CLEAR)  # as a moving scene's are at other times
            if clear or (not activated and out_of_view(splats.means, splats.scales, i, view)):
                seen[i // LANES] = 0
                continue
            head, z, columns, rows, visible = footprint(_projected(splats, i, activated, view), view)
            visible &= lane_index() < count - i
            for c in range(channels):
                feature = row(splats.features, c, i)
                store(fields, (HEAD + c) * LANES, feature)
                visible &= feature * 0.0 == 0.0
            left = bits(visible)
            seen[i // LANES] = left
            if not left:
                continue

            for index, value in enumerate(head):
                store(fields, index * LANES, value)
            store(fields, (HEAD + channels) * LANES, z)
            for line in range(0, stride, LANES):
                transpose(pointer(fields, line * LANES), LANES, pointer(records, i * stride + line), stride)
            store(depths, i, z)
            set_row(spans, 0, i, _tile_span(visible, columns))
            set_row(spans, 1, i, _tile_span(visible, rows))
            while left:
                g = i + trailing_zeros(left)
                left &= left - 1
                across, down = pointer(spans, g)[0], pointer(spans, g)[spans.shape[1]]
                for tile_y in range(down & 0xFFFF, (down >> 16) + 1):
                    for tile_x in range(across & 0xFFFF, (across >> 16) + 1):
                        counts[tile_y * tally.shape[2] + tile_x] += 1


@inline
def _set_vector(column: Array, i: int, visible: Lanes, value: Vector) -> None:
    set_row(column, 0, i, visible * value[0])
    set_row(column, 1, i, visible * value[1])
    set_row(column, 2, i, visible * value[2])


@inline
def _add_vector(sums: Any, index: int, visible: Lanes, value: Vector) -> None:
    for k, part in enumerate(value):
        store(sums, (index + k) * LANES, load(sums, (index + k) * LANES) + visible * part)


@kernel
def project_backward(
    queue: Array,
    splats: Splats,
    count: int,
    activated: bool,
    view: Array,
    seen: Array,
    slots: Array,  # (capacity / 16 + 1,): where each vector's pairs begin
    owners: Array,  # (pairs,): each pair's Gaussian
    d_pairs: Array,  # (pairs, stride)
    d_splats: Splats,
    d_pose: Array,  # (jobs, 16): the rotation's nine and the translation's three
    scratch: Array,
) -> None:
    fields = pointer(scratch[thread_index(queue)], 0)
    summed, pose = stack(np.float32, SQUARE), stack(np.float32, SQUARE)
    stride, channels = d_pairs.shape[1], len(splats.features)
    for job in jobs(queue):
        for k in range(LANES):
            store(pose, k * LANES, 0.0)
        for i in chunk_range(job, count):
            group = i // LANES
            if not seen[group]:
                continue
            visible = was_seen(seen, i)
            for line in range(0, stride, LANES):
                for k in range(LANES):
                    store(summed, k * LANES, 0.0)
                for slot in range(slots[group], slots[group + 1]):
                    target = (pointer(owners, slot)[0] - i) * LANES
                    store(summed, target, load(summed, target) + load(d_pairs, slot * stride + line))
                transpose(summed, LANES, pointer(fields, line * LANES), LANES)
            for c in range(channels):
                set_row(d_splats.features, c, i, load(fields, (HEAD + c) * LANES))

            first = load(fields, 0), load(fields, LANES), load(fields, 2 * LANES)
            second = load(fields, 3 * LANES), load(fields, 4 * LANES), load(fields, 5 * LANES)
            d_mean, d_quat, d_scale, d_opacity, d_rows = projected_backward(
                _projected(splats, i, activated, view),
                activated,
                view,
                first + second,
                load(fields, (HEAD + channels) * LANES),
            )
            _set_vector(d_splats.means, i, visible, d_mean)
            _set_vector(d_splats.scales, i, visible, d_scale)
            for k, value in enumerate(d_quat):
                set_row(d_splats.quats, k, i, visible * value)
            set_row(d_splats.opacities, 0, i, visible * d_opacity)
            _add_vector(pose, 0, visible, d_rows[0])
            _add_vector(pose, 3, visible, d_rows[1])
            _add_vector(pose, 6, visible, d_rows[2])
            _add_vector(pose, 9, visible, d_rows[3])
        store(d_pose, job * LANES, totals(pose))
