"""Alpha blending of one tile's list, and its gradient. Both run front to back, sixteen Gaussians at a time.

A batch is a block of Gaussians by pixels. Transmittance is a running product down it, and every sum over Gaussians,
pixels or channels is a small matrix product on the tensor cores. Whole records go into those products, against planes
that are zero for the six values of the footprint.
"""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel
from fewsplat.raster.footprint import HEAD, LOG2_OPACITY, UX, UY, VY, X, Y
from fewsplat.raster.gpu.layout import TILE, picked, placed
from fewsplat.raster.projection import LOG2_MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE

_BATCH = 16
_PIXELS = TILE * TILE
_MIDDLE = (TILE - 1) / 2


def _tile(width: Block) -> Any:
    """This program's first pixel, and its centre on the image."""
    across = (width + (TILE - 1)) // TILE
    left, top = tl.program_id(0) % across * TILE, tl.program_id(0) // across * TILE
    return (left, top), (left + TILE / 2, top + TILE / 2)


def _offsets() -> tuple[Block, Block]:
    """Each pixel's x and y from the tile's centre. They and their products are exact in TensorFloat-32."""
    pixel = tl.arange(0, _PIXELS)
    return pixel % TILE - _MIDDLE, pixel // TILE - _MIDDLE


def _planes(corner: Any, width: Block, height: Block, planes: Constant, size: Constant) -> tuple[Block, Block]:
    """Where the tile's (record size, pixels) values stand in an image, and which of them it has."""
    pixel, plane = tl.arange(0, _PIXELS)[None, :], tl.arange(0, size)[:, None] - HEAD
    x, y = corner[0] + pixel % TILE, corner[1] + pixel // TILE
    return (plane.to(tl.int64) * height + y) * width + x, (plane >= 0) & (plane < planes) & (x < width) & (y < height)


def _weigh(record: Pointer, listed: Block, centre: Any, transmittance: Block) -> Any:
    """The batch's weights, alpha / (1 - alpha) where it has a gradient, what is left, and the whitening."""
    ux, uy, vy = tl.load(record + UX, listed, 0.0), tl.load(record + UY, listed, 0.0), tl.load(record + VY, listed, 0.0)
    dx, dy = centre[0] - tl.load(record + X, listed, 0.0), centre[1] - tl.load(record + Y, listed, 0.0)
    u0, v0 = ux * dx + uy * dy, vy * dy
    x, y = _offsets()
    u, v = u0[:, None] + ux[:, None] * x[None, :] + uy[:, None] * y[None, :], v0[:, None] + vy[:, None] * y[None, :]
    power = tl.load(record + LOG2_OPACITY, listed, -99.0)[:, None] - u * u - v * v
    alpha = tl.where(power >= LOG2_MIN_ALPHA, tl.minimum(power.exp2(), MAX_ALPHA), 0.0)
    after, root = transmittance[None, :] * tl.cumprod(1.0 - alpha, 0), (1.0 - alpha).rsqrt()
    odds = tl.where(after > MIN_TRANSMITTANCE, alpha * root * root, 0.0)  # a root squared is quicker than dividing
    return after * odds, odds, alpha < MAX_ALPHA, tl.min(after, 0), (u0, v0, ux, uy, vy)


@gpu_kernel(warps=1)
def blend(
    starts: Pointer,
    entries: Pointer,
    records: Pointer,
    image: Pointer,  # (planes, height, width)
    width: int,
    height: int,
    planes: Constant,
    size: Constant,
) -> None:
    corner, centre = _tile(width)
    first, end, k = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1), tl.arange(0, _BATCH)
    transmittance, sums = tl.full((_PIXELS,), 1.0, tl.float32), tl.full((size, _PIXELS), 0.0, tl.float32)
    while first < end:
        listed = first + k < end
        record = records + tl.load(entries + first + k, listed, 0).to(tl.int64) * size
        weights, _, _, transmittance, _ = _weigh(record, listed, centre, transmittance)
        values = tl.load(record[None, :] + tl.arange(0, size)[:, None], listed[None, :], 0.0)
        sums = tl.dot(values, weights, sums, input_precision="tf32x3")
        first = tl.where(tl.max(transmittance, 0) > MIN_TRANSMITTANCE, first + _BATCH, end)
    at, inside = _planes(corner, width, height, planes, size)
    tl.store(image + at, sums, inside)


def _whitened(raw: tuple[Block, ...], whitening: tuple[Block, ...]) -> tuple[Block, ...]:
    """The moments 1, u, v, uu, uv and vv, from those of 1, x, y, xx, xy and yy about the tile's centre."""
    (q, qx, qy, qxx, qxy, qyy), (u0, v0, ux, uy, vy) = raw, whitening
    qu, qv = u0 * q + ux * qx + uy * qy, v0 * q + vy * qy
    qux, quy = u0 * qx + ux * qxx + uy * qxy, u0 * qy + ux * qxy + uy * qyy
    return q, qu, qv, u0 * qu + ux * qux + uy * quy, v0 * qu + vy * quy, v0 * qv + vy * (v0 * qy + vy * qyy)


@gpu_kernel(warps=1)
def blend_backward(
    starts: Pointer,
    entries: Pointer,
    records: Pointer,
    image: Pointer,
    d_image: Pointer,
    d_records: Pointer,  # added to
    width: int,
    height: int,
    planes: Constant,
    size: Constant,
) -> None:
    corner, centre = _tile(width)
    first, end, k = tl.load(starts + tl.program_id(0)), tl.load(starts + tl.program_id(0) + 1), tl.arange(0, _BATCH)
    at, inside = _planes(corner, width, height, planes, size)
    gradients = tl.load(d_image + at, inside, 0.0)
    behind = tl.sum(gradients * tl.load(image + at, inside, 0.0), 0)  # what the Gaussians to come add to the loss
    transmittance, field, moment = tl.full((_PIXELS,), 1.0, tl.float32), tl.arange(0, size)[None, :], tl.arange(0, 8)
    x, y = _offsets()
    powers = placed(tl.full((_PIXELS, 8), 1.0, tl.float32), moment[None, :], 1, (x, y, x * x, x * y, y * y))
    while first < end:
        listed = first + k < end
        place = tl.load(entries + first + k, listed, 0).to(tl.int64) * size
        weights, odds, free, transmittance, whitening = _weigh(records + place, listed, centre, transmittance)
        values = tl.load(records + place[:, None] + field, listed[:, None], 0.0)
        worth = weights * tl.dot(values, gradients, input_precision="tf32x3")
        q = tl.where(free, worth - (behind[None, :] - tl.cumsum(worth, 0)) * odds, 0.0)
        behind -= tl.sum(worth, 0)
        # Nothing cancels in these two products, so ten bits of each term are enough.
        moments = _whitened(picked(tl.dot(q, powers, input_precision="tf32"), moment[None, :], 0, HEAD), whitening)
        d_record = placed(tl.dot(weights, gradients.T, input_precision="tf32"), field, 0, moments)
        tl.atomic_add(d_records + place[:, None] + field, d_record, listed[:, None] & (d_record != 0.0), sem="relaxed")
        first = tl.where(tl.max(transmittance, 0) > MIN_TRANSMITTANCE, first + _BATCH, end)
