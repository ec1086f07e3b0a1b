"""How the GPU kernels cut up and store their work."""

from typing import Any, TypeAlias

import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Block, Constant, Pointer
from fewsplat.kernels.vectors import Vector
from fewsplat.raster.footprint import HEAD

CHUNK = 128
"""Gaussians in one program: one for each thread of four warps."""
TILE = 8
"""A tile's side in pixels. One warp blends a tile, so its sums need no barrier, and little of it is wasted."""
GROUP = 4, 4
"""The tiles across and down that share one list, so that there is less to sort. A bit stands for each: 31 at most."""
LOWERED, BOX, PLANES = range(HEAD, HEAD + 3)
"""A record goes on from its footprint with the exponent that the blend starts from, the groups that it may reach, and
what is blended: the features and the depth. A record of gradients has its planes in the same places."""

Column: TypeAlias = tuple[Any, Any, Any]
"""A (width, N) tensor and its two strides, so that a table's columns and torch's rows are both read in place."""


def column(tensor: Tensor) -> Column:
    return tensor, tensor.stride(0), tensor.stride(1)


def record_size(features: int) -> int:
    """A thread moves four values at once."""
    return PLANES + (features + 4) // 4 * 4


def chunk(count: Block, size: Constant = CHUNK) -> tuple[Block, Block]:
    """This program's places among `count`, and which of them exist."""
    i = tl.program_id(0).to(tl.int64) * size + tl.arange(0, size)
    return i, i < count


def row(values: Column, index: Block, i: Block, mask: Block) -> Block:
    return tl.load(values[0] + index * values[1] + i * values[2], mask, 0.0)


def set_row(values: Column, index: Block, i: Block, mask: Block, value: Block) -> None:
    tl.store(values[0] + index * values[1] + i * values[2], value, mask)


def vector(values: Column, i: Block, mask: Block) -> Vector:
    return row(values, 0, i, mask), row(values, 1, i, mask), row(values, 2, i, mask)


def zeros(count: Constant, size: Constant) -> Any:
    parts: Any = ()
    for _ in tl.static_range(count):
        parts += (tl.full((size,), 0.0, tl.float32),)
    return parts


def rows(values: Column, first: Block, count: Constant, i: Block, mask: Block) -> Any:
    parts: Any = ()
    for k in tl.static_range(count):
        parts += (row(values, first + k, i, mask),)
    return parts


def set_rows(values: Column, i: Block, mask: Block, kept: Block, parts: tuple[Block, ...]) -> None:
    """Write the first rows, with zeros where not `kept`."""
    for k in tl.static_range(len(parts)):
        set_row(values, k, i, mask, tl.where(kept, parts[k], 0.0))


def blocks(places: Pointer, count: Constant, mask: Block) -> Any:
    """The `count` values that lie from each place on, as (N, 4) blocks. Zeros fill up the last."""
    parts: Any = ()
    for first in tl.static_range(0, count, 4):
        k = first + tl.arange(0, 4)[None, :]
        parts += (tl.load(places[:, None] + k, mask[:, None] & (k < count), 0.0),)
    return parts


def fields(lots: tuple[Block, ...]) -> Any:
    """All the columns of `blocks`."""
    parts: Any = ()
    for k in tl.static_range(len(lots)):
        parts += unstacked(lots[k])
    return parts


def set_fields(places: Pointer, count: Constant, mask: Block, parts: tuple[Block, ...], width: Constant = 4) -> None:
    for first in tl.static_range(0, count, width):
        k = first + tl.arange(0, width)[None, :]
        tl.store(places[:, None] + k, stacked(parts, width, first), mask[:, None] & (k < count))


def stacked(parts: tuple[Block, ...], width: Constant, first: Constant = 0, step: Constant = 1) -> Block:
    """(N,) parts, from `first` on, as the columns of an (N, width) block. The rest is zero."""
    if width > 1:
        even, odd = stacked(parts, width // 2, first, 2 * step), stacked(parts, width // 2, first + step, 2 * step)
        block = tl.reshape(tl.join(even, odd), (even.shape[0], width))
    elif first < len(parts):
        block = parts[first][:, None]
    else:
        block = tl.full((parts[0].shape[0], 1), 0.0, tl.float32)
    return block


def unstacked(block: Block) -> Any:
    """The columns of a block, as a tuple."""
    if block.shape[1] > 1:
        left, right = tl.split(tl.permute(tl.reshape(block, (block.shape[0], 2, block.shape[1] // 2)), (0, 2, 1)))
        parts = unstacked(left) + unstacked(right)
    else:
        parts = (tl.reshape(block, (block.shape[0],)),)
    return parts


def placed(parts: tuple[Block, ...], width: Constant) -> Block:
    """As `stacked`, by selecting: slower, but Triton is then free to lay the block out as its user needs."""
    k, block = tl.arange(0, width)[None, :], tl.full((parts[0].shape[0], width), 0.0, tl.float32)
    for index in tl.static_range(len(parts)):
        block = tl.where(k == index, parts[index][:, None], block)
    return block


def add_sums(totals: Pointer, mask: Block, parts: tuple[Block, ...]) -> None:
    """Add each part's sum to its total, all with one atomic: those on one cache line take turns."""
    k, sums = tl.arange(0, 16), tl.full((16,), 0.0, tl.float32)
    for index in tl.static_range(len(parts)):
        sums = tl.where(k == index, tl.sum(tl.where(mask, parts[index], 0.0), 0), sums)
    tl.atomic_add(totals + k, sums, k < len(parts), sem="relaxed")
