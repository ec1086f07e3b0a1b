"""Lists of Gaussians for each tile, nearest first.

The Gaussians are sorted by depth, and their pairs with tiles written in that order. A stable sort by tile alone, on
short keys, then finishes the lists. Both sorts are torch's radix sort.
"""

import torch
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Pointer, gpu_kernel, programs
from fewsplat.raster.footprint import LOG2_OPACITY, UX, UY, VY, X, Y, chord, rim
from fewsplat.raster.gpu.layout import TILE, chunk, row

_SLOTS = 1024  # pairs in one program


@gpu_kernel(warps=8)
def _pair(
    order: Pointer,
    ends: Pointer,  # (N + 1,): how many pairs the nearest 0, 1, ... N Gaussians have
    count: int,
    stride: int,  # the largest power of two that is at most `count`
    boxes: Pointer,
    records: Pointer,
    size: int,
    tiles_across: int,
    tiles: int,
    room: int,
    keys: Pointer,  # (room,): each pair's tile; `tiles` for a spare slot, or a tile that the ellipse misses
    owners: Pointer,
) -> None:
    # Each slot searches for its Gaussian, so one that covers the image is shared among many threads.
    slot, exists = chunk(room, _SLOTS)
    used, rank = exists & (slot < tl.load(ends + count)), tl.full((_SLOTS,), 0, tl.int32)
    while stride > 0:
        within = used & (rank + stride < count)
        rank += tl.where(within & (tl.load(ends + rank + stride, within, 0) <= slot), stride, 0)
        stride //= 2
    g, place = tl.load(order + rank, used, 0), (slot - tl.load(ends + rank, used, 0)).to(tl.int32)
    box = tl.load(boxes + g, used, 1 << 32)
    across = (box >> 32).to(tl.int32)
    left, top = (box & 0xFFFF).to(tl.int32) + place % across, (box >> 16 & 0xFFFF).to(tl.int32) + place // across

    record = records, 1, size
    ux, vy = row(record, UX, g, used), row(record, VY, g, used)
    x, y = left * TILE + 0.5 - row(record, X, g, used), top * TILE + 0.5 - row(record, Y, g, used)
    outline = rim(row(record, UY, g, used), vy, row(record, LOG2_OPACITY, g, used))
    start, stop = chord(outline, vy * y, vy * (y + (TILE - 1)))
    reached = used & (start <= ux * (x + (TILE - 1))) & (stop >= ux * x)
    tl.store(keys + slot, tl.where(reached, top * tiles_across + left, tiles), exists)
    tl.store(owners + slot, g, exists)


def ranked(depths: Tensor, areas: Tensor) -> tuple[Tensor, Tensor]:
    """The Gaussians from near to far, and the running count of their pairs, from zero."""
    order, ends = depths.sort(stable=True).indices, depths.new_zeros(len(depths) + 1, dtype=torch.int64)
    torch.cumsum(areas[order], 0, dtype=torch.int64, out=ends[1:])
    return order, ends


def listed(
    order: Tensor, ends: Tensor, boxes: Tensor, records: Tensor, tiles: tuple[int, int], room: int
) -> tuple[Tensor, Tensor]:
    """Where each of the (down, across) tiles' lists starts, and their Gaussians. Pairs beyond `room` are left out."""
    count, total = len(order), tiles[0] * tiles[1]
    keys = order.new_empty(room, dtype=torch.int16 if total < 2**15 else torch.int32)
    owners, stride = order.new_empty(room, dtype=torch.int32), 1 << count.bit_length() >> 1
    layout = records.shape[1], tiles[1], total, room
    _pair(programs(room, _SLOTS), order, ends, count, stride, boxes, records, *layout, keys, owners)
    keys, places = keys.sort(stable=True)
    every = torch.arange(total + 1, dtype=keys.dtype, device=keys.device)
    return torch.searchsorted(keys, every, out_int32=True), owners[places]
