"""Alpha blending of one tile, and its gradient. Both run front to back, a batch of Gaussians at a time.

A batch is a block of Gaussians by pixels. A thread holds its pixels for the whole batch, so transmittance is a running
product in its own registers. The gradient's sums over pixels are two small matrix products on the tensor cores.
"""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import INTERPRETED, Block, Constant, Pointer, gpu_kernel
from fewsplat.raster.footprint import HEAD, UX, UY, VY, X, Y
from fewsplat.raster.gpu.binning import opened, picked
from fewsplat.raster.gpu.layout import (
    LOWERED,
    PLANES,
    TILE,
    Column,
    blocks,
    fields,
    placed,
    row,
    rows,
    set_row,
    unstacked,
    zeros,
)
from fewsplat.raster.gpu.shortcuts import LEAST_EXPONENT, flushed_exp2, reciprocal, running_products, shelf, spread
from fewsplat.raster.projection import LOG2_MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE

LOWERING = LOG2_MIN_ALPHA - LEAST_EXPONENT
"""Taken from each exponent, so that the exponential itself drops an alpha that is too faint."""
_RAISING = 2**LOWERING
_CAP = MAX_ALPHA / _RAISING
_BATCH = 128 if INTERPRETED else 16  # the interpreter pays by the batch
_PIXELS = TILE * TILE
_MIDDLE = (TILE - 1) / 2


def _offsets() -> tuple[Block, Block]:
    """Each pixel's x and y from the tile's centre. They and their products are exact in TensorFloat-32.

    A thread's two pixels are on one line, and share its terms.
    """
    pixel = tl.arange(0, _PIXELS)
    return pixel // TILE - _MIDDLE, pixel % TILE - _MIDDLE


def _pixels(width: Block, height: Block) -> tuple[Block, Block]:
    """Where the tile's pixels stand in a plane, and which of them exist."""
    pixel = tl.arange(0, _PIXELS)
    x, y = tl.program_id(0) * TILE + pixel // TILE, tl.program_id(1) * TILE + pixel % TILE
    return y.to(tl.int64) * width + x, (x < width) & (y < height)


def _next(source: Any, cursor: Any, records: Pointer, size: Constant) -> Any:
    """The next batch's Gaussians and their records, which arrive while this batch is blended; and the cursor."""
    owners, cursor = picked(source, cursor, _BATCH)
    return owners, blocks(records + owners.to(tl.int64) * size, size, owners >= 0), cursor


def _local(owners: Block, record: Any, planes: Constant) -> Any:
    """A record for this tile: u and v at its centre, ux, uy, vy, the exponent, the planes, and any filling."""
    dx, dy = (tl.program_id(0) + 0.5) * TILE - record[X], (tl.program_id(1) + 0.5) * TILE - record[Y]
    exponent = tl.where(owners >= 0, record[LOWERED], 2 * LEAST_EXPONENT)
    head = record[UX] * dx + record[UY] * dy, record[VY] * dy, record[UX], record[UY], record[VY], exponent
    return (head + record[PLANES:] + (dx, dy))[: (HEAD + planes + 3) // 4 * 4]


def _goes_on(cursor: Any, transmittance: Block) -> Block:
    return (cursor[2] < cursor[1]) & (tl.max((transmittance > MIN_TRANSMITTANCE).to(tl.int32), 0) > 0)


def _last(block: Block) -> Block:
    """The last row. As a sum of integers it costs nothing, since the compiler knows that the others are zero."""
    bits = tl.where(tl.arange(0, _BATCH)[:, None] == _BATCH - 1, block.to(tl.int32, bitcast=True), 0)
    return tl.sum(bits, 0).to(tl.float32, bitcast=True)


def _weigh(local: Any, transmittance: Block) -> Any:
    """The weights, 1 - alpha, where a weight follows its Gaussian's falloff, and the transmittance left."""
    (u0, v0, ux, uy, vy, exponent), (x, y) = local[:HEAD], _offsets()
    u, v = u0 + uy * y[None, :] + ux * x[None, :], v0 + vy * y[None, :]
    lowered = flushed_exp2(exponent - v * v - u * u)
    clear = 1.0 - _RAISING * tl.minimum(lowered, _CAP)
    before, after = running_products(transmittance, clear)
    shown = after > MIN_TRANSMITTANCE
    return tl.where(shown, before - after, 0.0), clear, shown & (lowered < _CAP), _last(after)


@gpu_kernel(warps=1)
def blend(
    lists: tuple[Pointer, ...],
    records: Pointer,
    image: Column,  # (planes, pixels)
    alpha: Pointer,
    width: int,
    height: int,
    planes: Constant,
    size: Constant,
) -> None:
    source, cursor = opened(lists, width, _BATCH)
    owners, record, cursor = _next(source, cursor, records, size)
    memory, transmittance = shelf(_BATCH * size), tl.full((_PIXELS,), 1.0, tl.float32)
    sums = zeros(planes + 1, _PIXELS)
    while _goes_on(cursor, transmittance):
        local = _local(owners, fields(record), planes)
        owners, record, cursor = _next(source, cursor, records, size)
        local = spread(local, _PIXELS, memory)
        weighed, before, sums = _weigh(local, transmittance), sums, ()
        for c in tl.static_range(planes):
            sums += (before[c] + tl.sum(weighed[0] * local[HEAD + c], 0),)
        sums, transmittance = sums + (before[planes] + tl.sum(weighed[0], 0),), weighed[3]  # noqa: RUF005
    at, inside = _pixels(width, height)
    for c in tl.static_range(planes):
        set_row(image, c, at, inside, sums[c])
    tl.store(alpha + at, sums[planes], inside)


def _whitened(raw: tuple[Block, ...], local: Any) -> tuple[Block, ...]:
    """The moments 1, u, v, uu, uv and vv, from those of 1, x, y, xx, xy and yy about the tile's centre."""
    (q, qx, qy, qxx, qxy, qyy), (u0, v0, ux, uy, vy) = raw[:6], local[:5]
    qu, qv = u0 * q + ux * qx + uy * qy, v0 * q + vy * qy
    qux, quy = u0 * qx + ux * qxx + uy * qxy, u0 * qy + ux * qxy + uy * qyy
    return q, qu, qv, u0 * qu + ux * qux + uy * quy, v0 * qu + vy * quy, v0 * qv + vy * (v0 * qy + vy * qyy)


def _add(d_records: Pointer, owners: Block, first: Constant, size: Constant, values: Block) -> None:
    field = first + tl.arange(0, values.shape[1])[None, :]
    places = d_records + owners[:, None].to(tl.int64) * size + field
    tl.atomic_add(places, values, (owners[:, None] >= 0) & (field < size), sem="relaxed")


@gpu_kernel(warps=1, registers=128)
def blend_backward(
    lists: tuple[Pointer, ...],
    records: Pointer,
    image: Column,
    alpha: Pointer,
    d_image: Column,
    d_alpha: Pointer,  # or None
    d_records: Pointer,  # added to
    width: int,
    height: int,
    planes: Constant,
    size: Constant,
    padded: Constant,  # a power of two, at least 8 and at least `planes`
) -> None:
    at, inside = _pixels(width, height)
    gradients = rows(d_image, 0, planes, at, inside)
    cover = tl.full((_PIXELS,), 0.0, tl.float32) if d_alpha is None else tl.load(d_alpha + at, inside, 0.0)
    spent = -cover * tl.load(alpha + at, inside, 0.0)  # less what the Gaussians to come add to the loss
    for c in tl.static_range(planes):
        spent -= gradients[c] * row(image, c, at, inside)
    x, y = _offsets()
    powers, by_plane = placed((x * 0.0 + 1.0, x, y, x * x, x * y, y * y), 8), placed(gradients, padded)

    source, cursor = opened(lists, width, _BATCH)
    coming, record, cursor = _next(source, cursor, records, size)
    memory, transmittance = shelf(_BATCH * size), tl.full((_PIXELS,), 1.0, tl.float32)
    while _goes_on(cursor, transmittance):
        owners, own = coming, _local(coming, fields(record), planes)
        coming, record, cursor = _next(source, cursor, records, size)
        local = spread(own, _PIXELS, memory)
        weights, clear, free, transmittance = _weigh(local, transmittance)
        worth = cover[None, :]
        for c in tl.static_range(planes):
            worth += gradients[c][None, :] * local[HEAD + c]
        worth *= weights
        running = tl.cumsum(tl.where(tl.arange(0, _BATCH)[:, None] == 0, worth + spent[None, :], worth), 0)
        q, spent = tl.where(free, worth + running * (reciprocal(clear) - 1.0), 0.0), _last(running)
        # Nothing cancels in these two products, so ten bits of each term are enough.
        raw, d_planes = tl.dot(q, powers, input_precision="tf32"), tl.dot(weights, by_plane, input_precision="tf32")
        _add(d_records, owners, 0, size, placed(_whitened(unstacked(raw), own), PLANES))
        _add(d_records, owners, PLANES, size, d_planes)
