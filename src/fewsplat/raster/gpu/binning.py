"""Lists of Gaussians for each group of tiles, nearest first, and how a tile picks its own from them.

The Gaussians are sorted by depth, and their pairs with groups written in that order. A stable sort by group alone, on
short keys, then finishes the lists. Both sorts are torch's radix sort. An entry has its Gaussian in the low 32 bits,
and above them a bit for each tile that the ellipse reaches.
"""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Block, Constant, Pointer, gpu_kernel, programs
from fewsplat.raster.footprint import LOG2_OPACITY, UX, UY, VY, X, Y, chord, rim
from fewsplat.raster.gpu.layout import BOX, GROUP, PLANES, TILE, blocks, chunk, fields

ACROSS, DOWN = GROUP
LONGEST_SIDE = 1024 * TILE * min(GROUP)
"""A box has ten bits for each of its numbers."""
QUEUE = 256
"""The room that each tile needs for the Gaussians that it has picked and not yet blended."""
_SLOTS = 512  # pairs in one program


def _span(pixels: tuple[Block, Block], visible: Block, tiles: Constant) -> tuple[Block, Block]:
    """The first group, and how many."""
    first = tl.where(visible, pixels[0], 0.0).to(tl.int32) // (TILE * tiles)
    return first, tl.where(visible, pixels[1], 0.0).to(tl.int32) // (TILE * tiles) - first + 1


def boxed(columns: tuple[Block, Block], lines: tuple[Block, Block], visible: Block) -> tuple[Block, Block]:
    """A record's `BOX` around these pixels, and how many groups it has."""
    (left, across), (top, down) = _span(columns, visible, ACROSS), _span(lines, visible, DOWN)
    return (left | top << 10 | (across - 1) << 20).to(tl.float32, bitcast=True), tl.where(visible, across * down, 0)


def _reached(record: Any, left: Block, top: Block) -> Block:
    """A bit for each tile of this group that the ellipse reaches."""
    x, y = left * (ACROSS * TILE) + 0.5 - record[X], top * (DOWN * TILE) + 0.5 - record[Y]
    outline, per_tile = rim(record[UY], record[VY], record[LOG2_OPACITY]), 1.0 / (TILE * record[UX])
    bits = tl.zeros_like(left)
    for line in tl.static_range(DOWN):
        start, stop = chord(outline, record[VY] * (y + line * TILE), record[VY] * (y + (line * TILE + TILE - 1)))
        first, last = (start * per_tile - (x + (TILE - 1)) / TILE).ceil(), (stop * per_tile - x / TILE).floor()
        hit = (first <= last) & (first < ACROSS) & (last >= 0.0)
        low = tl.where(hit, tl.maximum(first, 0.0), 0.0).to(tl.int32)
        high = tl.where(hit, tl.minimum(last + 1.0, ACROSS), 0.0).to(tl.int32)
        bits |= ((1 << high) - (1 << low)) << line * ACROSS
    return bits


@gpu_kernel()
def _pair(
    order: Pointer,
    ends: Pointer,  # (N,): how many pairs the nearest 1, 2, ... N Gaussians have
    count: int,
    stride: int,  # the largest power of two that is at most `count`
    records: Pointer,
    across: int,
    groups: int,
    room: int,
    keys: Pointer,  # (room,): each pair's group; `groups` for a spare slot, or a group that the ellipse misses
    entries: Pointer,
    size: Constant,
) -> None:
    # Each slot searches for its Gaussian, so one that covers the image is shared among many threads.
    slot, exists = chunk(room, _SLOTS)
    used, rank = exists & (slot < tl.load(ends + count - 1)), tl.full((_SLOTS,), 0, tl.int32)
    while stride > 0:
        rank += tl.where(tl.load(ends + (tl.minimum(rank + stride, count) - 1)) <= slot, stride, 0)
        stride //= 2
    g, place = tl.load(order + rank, used, 0), (slot - tl.load(ends + rank - 1, used & (rank > 0), 0)).to(tl.int32)
    record = fields(blocks(records + g * size, PLANES, used))
    box = record[BOX].to(tl.int32, bitcast=True)
    left, top = (box & 1023) + place % ((box >> 20) + 1), (box >> 10 & 1023) + place // ((box >> 20) + 1)
    bits = _reached(record, left, top)
    tl.store(keys + slot, tl.where(used & (bits != 0), top * across + left, groups), exists)
    tl.store(entries + slot, bits.to(tl.int64) << 32 | g, exists)


def ranked(depths: Tensor, areas: Tensor) -> tuple[Tensor, Tensor]:
    """The Gaussians from near to far, and the running count of their pairs."""
    order = depths.sort(stable=True).indices
    return order, areas.gather(0, order).cumsum(0)


def listed(order: Tensor, ends: Tensor, records: Tensor, shape: tuple[int, int], room: int) -> tuple[Tensor, Tensor]:
    """Where each group's list starts, and the entries. Pairs beyond `room` are left out."""
    count, across = len(order), programs(shape[1], ACROSS * TILE)
    groups, stride = across * programs(shape[0], DOWN * TILE), 1 << count.bit_length() >> 1
    kind = torch.uint8 if groups < 2**8 else torch.int16 if groups < 2**15 else torch.int32
    keys, entries = order.new_empty(room, dtype=kind), order.new_empty(room)
    layout = across, groups, room
    _pair(programs(room, _SLOTS), order, ends, count, stride, records, *layout, keys, entries, records.shape[1])
    keys, places = keys.sort(stable=True)
    every = torch.arange(groups + 1, dtype=kind, device=keys.device)
    return torch.searchsorted(keys, every, out_int32=True), entries.gather(0, places)


def opened(lists: tuple[Pointer, ...], width: Block, batch: Constant) -> Any:
    """For the tile that is this program's: what `picked` reads from, and its cursor before the first batch.

    `lists` are the starts, the entries, and a `QUEUE` for each tile. The cursor holds the next entry to look at, how
    many have been queued, and the place among those of the last batch.
    """
    x, y, across = tl.program_id(0), tl.program_id(1), (width + (ACROSS * TILE - 1)) // (ACROSS * TILE)
    start = lists[0] + (y // DOWN * across + x // ACROSS)
    queue = lists[2] + (y * tl.num_programs(0) + x).to(tl.int64) * QUEUE
    source = lists[1], tl.load(start + 1), 1 << y % DOWN * ACROSS + x % ACROSS, queue
    return source, (tl.load(start), x * 0, x * 0 - batch)


def picked(source: Any, cursor: Any, batch: Constant) -> Any:
    """The tile's next Gaussians, or -1 for each that it lacks, and the new cursor."""
    (entries, end, bit, queue), (first, queued, taken) = source, cursor
    taken += batch
    while (queued < taken + batch) & (first < end):
        # Each thread looks at four entries, whose counts go through one running sum as the bytes of a word.
        slot, hits = first + tl.arange(0, 32), tl.full((32,), 0, tl.int32)
        found: Any = ()
        for k in tl.static_range(4):
            found += (tl.load(entries + slot + 32 * k, slot < end - 32 * k, 0),)
            hits += tl.where((found[k] >> 32).to(tl.int32) & bit != 0, 1 << 8 * k, 0)
        totals = tl.sum(hits, 0) * 0x01010101
        places = tl.cumsum(hits, 0) + (totals << 8)
        for k in tl.static_range(4):
            place = queued - 1 + (places >> 8 * k & 255) & QUEUE - 1
            tl.store(queue + place, found[k].to(tl.int32), hits & 1 << 8 * k != 0)
        first, queued = first + 128, queued + (totals >> 24 & 255)
    tl.debug_barrier()
    turns = taken + tl.arange(0, batch)
    return tl.load(queue + (turns & QUEUE - 1), turns < queued, -1), (first, queued, taken)
