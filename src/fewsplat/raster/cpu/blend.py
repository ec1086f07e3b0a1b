"""Alpha blending of one tile's list, and its gradient. Both run front to back.

An image is (C + 1, height, width) planes padded to whole tiles; the last plane is alpha.
The kernels are compiled for each channel count, so that a Gaussian's channels stay in registers.
"""

from functools import cache
from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES, Lanes, bits, floats, ints, lane_index, maximum, minimum, where
from fewsplat.kernels.memory import load, padded, pointer, prefetch, stack, store
from fewsplat.kernels.shuffles import totals, transpose, transpose_quads
from fewsplat.kernels.threads import jobs, thread_index
from fewsplat.raster.cpu.binning import LOW
from fewsplat.raster.cpu.layout import BLOCKS, SQUARE, TILE
from fewsplat.raster.footprint import HEAD, LOG2_OPACITY, UX, UY, VY, X, Y, chord, rim
from fewsplat.raster.projection import LOG2_MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE

_AHEAD = 16  # how many entries ahead records are prefetched
_RECHECK = 128  # entries between looks for blocks that have become opaque
_BLOCK_X = (4.0 * (np.arange(BLOCKS) % 8)).astype(np.float32)
_BLOCK_Y = (4.0 * (np.arange(BLOCKS) // 8)).astype(np.float32)


@inline
def _corner(tile: int, image: Array) -> tuple[int, int]:
    across = image.shape[2] // TILE
    return tile % across * TILE, tile // across * TILE


@inline
def _copy_plane(image: Array, plane: int, tile: int, blocks: Any, stride: int, to_image: bool) -> None:
    """Copy a tile between rows of pixels and blocks that are `stride` apart."""
    left, top = _corner(tile, image)
    width = image.shape[2]
    for first in range(0, BLOCKS, 4):
        rows = pointer(image, (plane * image.shape[1] + top + first // 8 * 4) * width + left + first % 8 * 4)
        if to_image:
            transpose_quads(pointer(blocks, first * stride), stride, rows, width)
        else:
            transpose_quads(rows, width, pointer(blocks, first * stride), stride)


@inline
def _cover(fields: Any, left: int, top: int, halves: Any) -> None:
    """The blocks that each of sixteen footprints reaches, as two 32-bit halves."""
    x, y = load(fields, X * LANES) - left, load(fields, Y * LANES) - top
    vy, per_u = load(fields, VY * LANES), 0.25 / load(fields, UX * LANES)
    outline = rim(load(fields, UY * LANES), vy, load(fields, LOG2_OPACITY * LANES))
    for half in range(2):
        blocks = ints(0)
        for k in range(4):
            upper = vy * (16 * half + 4 * k + 0.5 - y)
            start, stop = chord(outline, upper, upper + 3.0 * vy)
            start, stop = start * per_u + (0.25 * x + 0.125), stop * per_u + (0.25 * x + 0.875)
            # A row of blocks that misses the ellipse has NaN here, which becomes 0.
            stop, start = minimum(maximum(stop, 0.0), 8.0), minimum(maximum(start, 0.0), 8.0)
            blocks |= (((1 << ints(stop)) - 1) & -(1 << ints(start))) << 8 * k
        store(halves, half * LANES, blocks)


@inline
def _whitened(record: Any, xs: Lanes, ys: Lanes) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]:
    """u and v in the tile's first block, then the record's ux, uy, vy and opacity."""
    ux, uy, vy = floats(record[UX]), floats(record[UY]), floats(record[VY])
    dy = ys - record[Y]
    return ux * (xs - record[X]) + uy * dy, vy * dy, ux, uy, vy, floats(record[LOG2_OPACITY])


@inline
def _alpha(footprint: tuple[Lanes, ...], block: int) -> tuple[Lanes, Lanes, Lanes]:
    u, v, ux, uy, vy, log2_opacity = footprint
    x, y = pointer(_BLOCK_X, block)[0], pointer(_BLOCK_Y, block)[0]
    u, v = u + ux * x + uy * y, v + vy * y
    power = log2_opacity - v * v - u * u
    return (power >= LOG2_MIN_ALPHA) * minimum(power.exp2_unclamped(), MAX_ALPHA), u, v


@inline
def _first_block(left: int, top: int) -> tuple[Lanes, Lanes]:
    return (lane_index() & 3) + (left + 0.5), (lane_index() >> 2) + (top + 0.5)


@cache
def blend(channels: int) -> Any:
    record_size, block_size = padded(HEAD + channels), (channels + 1) * LANES

    def forward(
        queue: Array,
        starts: Array,
        entries: Array,
        records: Array,
        touched: Array,  # (pairs,) int64: the blocks that each entry changed
        image: Array,
        scratch: Array,
    ) -> None:
        # For each block: its transmittance, negated once a pixel has stopped, and then its channels.
        state = pointer(scratch[thread_index(queue)], 0)
        heads, fields = stack(np.float32, SQUARE), stack(np.float32, SQUARE)
        halves, values = stack(np.uint32, 32), stack(np.float32, block_size)
        listed, changed = pointer(entries, 0), pointer(touched, 0)
        for tile in jobs(queue):
            left, top = _corner(tile, image)
            xs, ys = _first_block(left, top)
            for block in range(BLOCKS):
                store(state, block * block_size, 1.0)
                for c in range(channels):
                    store(state, block * block_size + (c + 1) * LANES, 0.0)
            begin, end, live = starts[tile], starts[tile + 1], -1
            for batch in range(begin, end, LANES):
                if (batch - begin) % _RECHECK == _RECHECK - LANES:
                    live = 0
                    for block in range(BLOCKS):
                        live |= int(bits(load(state, block * block_size) > 0.0) != 0) << block
                    if not live:
                        for entry in range(batch, end):
                            changed[entry] = 0
                        break
                for k in range(LANES):
                    for line in range(0, record_size, LANES):
                        prefetch(records, (listed[min(batch + k + _AHEAD, end - 1)] >> 32) * record_size + line)
                    store(heads, k * LANES, load(records, (listed[min(batch + k, end - 1)] >> 32) * record_size))
                transpose(heads, LANES, fields, LANES)
                _cover(fields, left, top, halves)

                for k in range(min(LANES, end - batch)):
                    record = pointer(records, (listed[batch + k] >> 32) * record_size)
                    footprint = _whitened(record, xs, ys)
                    for c in range(channels):
                        store(values, c * LANES, record[HEAD + c])
                    blocks, hit = (np.int64(halves[LANES + k]) << 32 | np.int64(halves[k])) & live, 0
                    while blocks:
                        block = trailing_zeros(blocks)
                        blocks &= blocks - 1
                        pixels = pointer(state, block * block_size)
                        before = load(pixels, 0)
                        weight = _alpha(footprint, block)[0] * before
                        hit |= np.int64(bits(weight > 0.0) != 0) << block
                        going = before - weight > MIN_TRANSMITTANCE
                        store(pixels, 0, where(going, before - weight, -before.abs()))
                        weight = going * weight
                        for c in range(channels):
                            at = (c + 1) * LANES
                            store(pixels, at, load(pixels, at) + weight * load(values, c * LANES))
                    changed[batch + k] = hit

            for block in range(BLOCKS):
                store(state, block * block_size, 1.0 - load(state, block * block_size).abs())
            for c in range(channels + 1):
                _copy_plane(image, c - 1 if c else channels, tile, pointer(state, c * LANES), block_size, True)

    return kernel(forward)


@cache
def blend_backward(channels: int) -> Any:
    record_size, block_size = padded(HEAD + channels), (channels + 2) * LANES
    sums_size = record_size * LANES

    def backward(
        queue: Array,
        starts: Array,
        entries: Array,
        records: Array,
        touched: Array,
        image: Array,
        d_image: Array,
        d_pairs: Array,  # (pairs, record size), by slot: each is written by one job, so nothing is atomic
        scratch: Array,
    ) -> None:
        # For each block: its transmittance; what the Gaussians still to come add to the loss; the gradients.
        state = pointer(scratch[thread_index(queue)], 0)
        final = pointer(state, BLOCKS * block_size)
        values, sums = stack(np.float32, block_size), stack(np.float32, sums_size)
        listed, changed = pointer(entries, 0), pointer(touched, 0)
        for tile in jobs(queue):
            xs, ys = _first_block(*_corner(tile, image))
            for c in range(channels, -1, -1):
                is_alpha = c == channels
                at = 0 if is_alpha else (c + 2) * LANES
                _copy_plane(d_image, c, tile, pointer(state, at), block_size, False)
                _copy_plane(image, c, tile, final, LANES, False)
                for block in range(BLOCKS):
                    pixels, value = pointer(state, block * block_size), load(final, block * LANES)
                    if is_alpha:
                        store(pixels, LANES, load(pixels, 0) * (value - 1.0))
                        store(pixels, 0, 1.0)
                    else:
                        store(pixels, LANES, load(pixels, LANES) + load(pixels, at) * value)

            end = starts[tile + 1]
            for entry in range(starts[tile], end):
                coming = listed[min(entry + _AHEAD, end - 1)]
                for line in range(0, record_size, LANES):
                    prefetch(records, (coming >> 32) * record_size + line)
                    prefetch(d_pairs, (coming & LOW) * record_size + line)
                result, blocks = pointer(d_pairs, (listed[entry] & LOW) * record_size), changed[entry]
                if not blocks:
                    for line in range(0, record_size, LANES):
                        store(result, line, 0.0)
                    continue
                record = pointer(records, (listed[entry] >> 32) * record_size)
                footprint = _whitened(record, xs, ys)
                for c in range(channels):
                    store(values, c * LANES, record[HEAD + c])
                for k in range(record_size):
                    store(sums, k * LANES, 0.0)
                q1 = qu = qv = quu = quv = qvv = floats(0.0)
                while blocks:
                    block = trailing_zeros(blocks)
                    blocks &= blocks - 1
                    pixels = pointer(state, block * block_size)
                    alpha, u, v = _alpha(footprint, block)
                    before = load(pixels, 0)
                    weight = alpha * before
                    going = before - weight > MIN_TRANSMITTANCE
                    store(pixels, 0, going * (before - weight))
                    weight, worth = going * weight, floats(0.0)
                    for c in range(channels):
                        gradient, at = load(pixels, (c + 2) * LANES), (HEAD + c) * LANES
                        worth += gradient * load(values, c * LANES)
                        store(sums, at, load(sums, at) + weight * gradient)
                    worth *= weight
                    behind = load(pixels, LANES) - worth
                    store(pixels, LANES, behind)
                    q = (going & (alpha < MAX_ALPHA)) * (worth - behind * (alpha / (1.0 - alpha)))
                    by_u, by_v = q * u, q * v
                    q1, qu, qv = q1 + q, qu + by_u, qv + by_v
                    quu, quv, qvv = quu + by_u * u, quv + by_u * v, qvv + by_v * v
                store(sums, 0, q1)
                store(sums, LANES, qu)
                store(sums, 2 * LANES, qv)
                store(sums, 3 * LANES, quu)
                store(sums, 4 * LANES, quv)
                store(sums, 5 * LANES, qvv)
                for line in range(0, record_size, LANES):
                    store(result, line, totals(pointer(sums, line * LANES)))

    return kernel(backward)
