"""Gaussians to footprint records, sixteen at a time, and the gradients back."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, ints, lane_index, maximum, minimum
from fewsplat.kernels.memory import load, pointer, stack, store
from fewsplat.kernels.shuffles import totals, transpose
from fewsplat.kernels.threads import jobs, thread_index
from fewsplat.kernels.vectors import Vector, apply, dot, each_times, plus, product, scaled, transposed
from fewsplat.raster import inputs as at
from fewsplat.raster.cpu.layout import HEAD, SQUARE, TILE, broadcast, chunk_range, row, set_row, vector, was_seen
from fewsplat.raster.inputs import Splats
from fewsplat.raster.projection import (
    LOG2_MIN_ALPHA,
    MIN_ALPHA,
    flatten,
    flatten_backward,
    rotation,
    rotation_backward,
    whiten,
    whiten_backward,
)


@inline
def _footprint(splats: Splats, i: int, activated: bool, view: Array) -> Any:
    """Everything that both directions need. Working it out twice is quicker than storing it."""
    mean, scale, opacity = vector(splats.means, i), vector(splats.scales, i), row(splats.opacities, 0, i)
    if not activated:
        scale, opacity = (scale[0].exp(), scale[1].exp(), scale[2].exp()), opacity.sigmoid()
    quat = row(splats.quats, 0, i), row(splats.quats, 1, i), row(splats.quats, 2, i), row(splats.quats, 3, i)
    turn = rotation(quat)
    camera = broadcast(view, at.ROTATION), broadcast(view, at.ROTATION + 3), broadcast(view, at.ROTATION + 6)
    x, y, z = plus(apply(camera, mean), broadcast(view, at.TRANSLATION))
    shape = each_times(turn[0], scale), each_times(turn[1], scale), each_times(turn[2], scale)
    axes = product(camera, shape)
    inverse = 1.0 / z
    x, y = x * inverse, y * inverse
    lens = (
        minimum(maximum(x, view[at.MIN_SLOPE]), view[at.MAX_SLOPE]),
        minimum(maximum(y, view[at.MIN_SLOPE + 1]), view[at.MAX_SLOPE + 1]),
        view[at.FOCAL] * inverse,
        view[at.FOCAL + 1] * inverse,
    )
    xs, ys = flatten(axes, *lens)
    whitening = whiten(xs, ys, view[at.DILATION])
    return (x, y, z, opacity, xs, ys, whitening), (mean, scale, quat, turn, camera, shape, axes, lens)


@inline
def _tile_span(centre: Lanes, radius: Lanes, size: float) -> tuple[Lanes, Lanes]:
    """Whether a pixel centre lies within `radius`, and the first and last tile as two 16-bit halves."""
    first = maximum(-(0.5 + radius - centre).floor(), 0.0)
    last = minimum(size - 1.0, (centre + radius - 0.5).floor())
    hit = first <= last
    return hit, ints(hit * first * (1 / TILE)) | (ints(hit * last * (1 / TILE)) << 16)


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
            x, y, z, opacity, _, _, (ux, uy, vy) = _footprint(splats, i, activated, view)[0]
            x, y = x * view[at.FOCAL] + view[at.PRINCIPAL], y * view[at.FOCAL + 1] + view[at.PRINCIPAL + 1]
            log2_opacity = opacity.log2()
            reach = (log2_opacity - LOG2_MIN_ALPHA).sqrt() / vy
            hit_x, span_x = _tile_span(x, reach * (uy * uy + vy * vy).sqrt() / ux, view[at.SIZE])
            hit_y, span_y = _tile_span(y, reach, view[at.SIZE + 1])
            visible = hit_x & hit_y & (opacity >= MIN_ALPHA) & (lane_index() < count - i)
            visible &= (z > view[at.NEAR]) & (z < view[at.FAR]) & (ux > 0.0) & (vy > 0.0)
            finite = x + y + ux + uy + vy + opacity
            for c in range(channels):
                feature = row(splats.features, c, i)
                store(fields, (HEAD + c) * LANES, feature)
                finite += feature
            left = bits(visible & (finite * 0.0 == 0.0))
            seen[i // LANES] = left
            if not left:
                continue

            for index, value in enumerate((x, y, ux, uy, vy, log2_opacity)):
                store(fields, index * LANES, value)
            store(fields, (HEAD + channels) * LANES, z)
            for line in range(0, stride, LANES):
                transpose(pointer(fields, line * LANES), LANES, pointer(records, i * stride + line), stride)
            store(depths, i, z)
            set_row(spans, 0, i, span_x)
            set_row(spans, 1, i, span_y)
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

            (x, y, z, opacity, xs, ys, whitening), rest = _footprint(splats, i, activated, view)
            mean, scale, quat, turn, camera, shape, axes, lens = rest
            first = load(fields, LANES), load(fields, 2 * LANES)
            second = load(fields, 3 * LANES), load(fields, 4 * LANES), load(fields, 5 * LANES)
            d_x, d_y, d_xs, d_ys = whiten_backward(xs, ys, whitening, first, second)
            d_axes = flatten_backward(d_xs, d_ys, *lens)
            d_x = d_x * view[at.FOCAL] - (lens[0] == x) * dot(d_axes[0], axes[2])
            d_y = d_y * view[at.FOCAL + 1] - (lens[1] == y) * dot(d_axes[1], axes[2])
            d_x, d_y, d_z = scaled(1.0 / z, (d_x, d_y, -(d_x * x + d_y * y + dot(d_xs, xs) + dot(d_ys, ys))))
            d_point = d_x, d_y, d_z + load(fields, (HEAD + channels) * LANES)

            back = transposed(camera)
            d_shape = product(back, d_axes)
            d_scale = plus(each_times(d_shape[0], turn[0]), each_times(d_shape[1], turn[1]))
            d_scale = plus(d_scale, each_times(d_shape[2], turn[2]))
            d_turn = (each_times(d_shape[0], scale), each_times(d_shape[1], scale), each_times(d_shape[2], scale))
            _set_vector(d_splats.means, i, visible, apply(back, d_point))
            _set_vector(d_splats.scales, i, visible, d_scale if activated else each_times(d_scale, scale))
            for k, value in enumerate(rotation_backward(quat, d_turn)):
                set_row(d_splats.quats, k, i, visible * value)
            slope = floats(1.0) / opacity if activated else 1.0 - opacity
            set_row(d_splats.opacities, 0, i, visible * (load(fields, 0) * slope))

            _add_vector(pose, 0, visible, plus(scaled(d_point[0], mean), apply(shape, d_axes[0])))
            _add_vector(pose, 3, visible, plus(scaled(d_point[1], mean), apply(shape, d_axes[1])))
            _add_vector(pose, 6, visible, plus(scaled(d_point[2], mean), apply(shape, d_axes[2])))
            _add_vector(pose, 9, visible, d_point)
        store(d_pose, job * LANES, totals(pose))
