"""Alpha blending of one tile's list, and its gradient. Both run front to back, a few Gaussians at a time.

A batch is a block of Gaussians by pixels. A thread holds its pixels for the whole batch, so transmittance is a running
product in its own registers. The gradient's sums over pixels are two small matrix products on the tensor cores.
"""

from typing import Any

import triton.language as tl

from fewsplat.kernels.gpu import INTERPRETED, Block, Constant, Pointer, gpu_kernel
from fewsplat.raster.footprint import HEAD, LOG2_OPACITY, UX, UY, VY, X, Y
from fewsplat.raster.gpu.layout import TILE, picked, placed, unstacked
from fewsplat.raster.projection import LOG2_MIN_ALPHA, MAX_ALPHA, MIN_TRANSMITTANCE

_BATCH = 32 if INTERPRETED else 8  # more would take all of a thread's registers; the interpreter pays by the batch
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


def _pixels(corner: Any, width: Block, height: Block) -> tuple[Block, Block, Block]:
    """Where the tile's pixels stand in a plane, which of them exist, and the size of a plane."""
    pixel = tl.arange(0, _PIXELS)
    x, y = corner[0] + pixel % TILE, corner[1] + pixel // TILE
    return y * width + x, (x < width) & (y < height), width.to(tl.int64) * height


def _batch(records: Pointer, place: Block, listed: Block, size: Constant) -> Any:
    """The batch's records as a tuple of fields. Past the end of the list they are too faint to show."""
    field = tl.arange(0, size)[None, :]
    block = tl.load(records + place[:, None] + field, listed[:, None], 0.0)
    return unstacked(tl.where(listed[:, None] | (field != LOG2_OPACITY), block, 2 * LOG2_MIN_ALPHA))


def _weigh(record: Any, centre: Any, transmittance: Block) -> Any:
    """The weights, alpha / (1 - alpha), where alpha is below its cap, the transmittance left, and the whitening."""
    ux, uy, vy, dx, dy = record[UX], record[UY], record[VY], centre[0] - record[X], centre[1] - record[Y]
    u0, v0 = ux * dx + uy * dy, vy * dy
    x, y = _offsets()
    u, v = u0[:, None] + ux[:, None] * x[None, :] + uy[:, None] * y[None, :], v0[:, None] + vy[:, None] * y[None, :]
    power = record[LOG2_OPACITY][:, None] - u * u - v * v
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
    transmittance = tl.full((_PIXELS,), 1.0, tl.float32)
    sums: Any = ()
    for _ in tl.static_range(planes):
        sums += (tl.full((_PIXELS,), 0.0, tl.float32),)
    while first < end:
        listed = first + k < end
        record = _batch(records, tl.load(entries + first + k, listed, 0).to(tl.int64) * size, listed, size)
        weighed, before, sums = _weigh(record, centre, transmittance), sums, ()
        for c in tl.static_range(planes):
            sums += (before[c] + tl.sum(weighed[0] * record[HEAD + c][:, None], 0),)
        transmittance = weighed[3]
        first = tl.where(tl.max(transmittance, 0) > MIN_TRANSMITTANCE, first + _BATCH, end)
    at, inside, plane = _pixels(corner, width, height)
    for c in tl.static_range(planes):
        tl.store(image + c * plane + at, sums[c], inside)


def _whitened(raw: tuple[Block, ...], whitening: tuple[Block, ...]) -> tuple[Block, ...]:
    """The moments 1, u, v, uu, uv and vv, from those of 1, x, y, xx, xy and yy about the tile's centre."""
    (q, qx, qy, qxx, qxy, qyy), (u0, v0, ux, uy, vy) = raw, whitening
    qu, qv = u0 * q + ux * qx + uy * qy, v0 * q + vy * qy
    qux, quy = u0 * qx + ux * qxx + uy * qxy, u0 * qy + ux * qxy + uy * qyy
    return q, qu, qv, u0 * qu + ux * qux + uy * quy, v0 * qu + vy * quy, v0 * qv + vy * (v0 * qy + vy * qyy)


def _add(places: Pointer, values: Block) -> None:
    """Zeros are skipped, and with them all that lies past the list or the record."""
    tl.atomic_add(places, values, values != 0.0, sem="relaxed")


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
    at, inside, plane = _pixels(corner, width, height)
    gradients: Any = ()
    behind = tl.full((_PIXELS,), 0.0, tl.float32)  # what the Gaussians to come add to the loss
    for c in tl.static_range(planes):
        gradients += (tl.load(d_image + c * plane + at, inside, 0.0),)
        behind += gradients[c] * tl.load(image + c * plane + at, inside, 0.0)
    channel, moment = tl.arange(0, 8 if planes <= 8 else size)[None, :], tl.arange(0, 8)[None, :]
    by_channel = tl.load(d_image + channel * plane + at[:, None], inside[:, None] & (channel < planes - 1), 0.0)
    x, y = _offsets()
    powers = placed(tl.full((_PIXELS, 8), 1.0, tl.float32), moment, 1, (x, y, x * x, x * y, y * y))
    transmittance = tl.full((_PIXELS,), 1.0, tl.float32)
    while first < end:
        listed = first + k < end
        place = tl.load(entries + first + k, listed, 0).to(tl.int64) * size
        record = _batch(records, place, listed, size)
        weights, odds, free, transmittance, whitening = _weigh(record, centre, transmittance)
        worth = gradients[planes - 1][None, :]
        for c in tl.static_range(planes - 1):
            worth += gradients[c][None, :] * record[HEAD + c][:, None]
        worth *= weights
        q = tl.where(free, worth - (behind[None, :] - tl.cumsum(worth, 0)) * odds, 0.0)
        behind -= tl.sum(worth, 0)
        # Nothing cancels in these two products, so ten bits of each term are enough.
        moments = _whitened(picked(tl.dot(q, powers, input_precision="tf32"), moment, 0, HEAD), whitening)
        _add(d_records + place[:, None] + moment, placed(tl.full((_BATCH, 8), 0.0, tl.float32), moment, 0, moments))
        _add(d_records + place[:, None] + HEAD + channel, tl.dot(weights, by_channel, input_precision="tf32"))
        first = tl.where(tl.max(transmittance, 0) > MIN_TRANSMITTANCE, first + _BATCH, end)
