"""How the GPU kernels cut up and store their work."""

from typing import Any, TypeAlias

import triton.language as tl
from torch import Tensor

from fewsplat.kernels.gpu import Block, Constant
from fewsplat.kernels.vectors import Vector
from fewsplat.raster.footprint import HEAD

CHUNK = 128
"""Gaussians in one program: one for each thread of four warps."""
TILE = 8
"""A tile's side in pixels. One warp blends a tile, so its sums need no barrier, and little of it is wasted."""

Column: TypeAlias = tuple[Any, Any, Any]
"""A (width, N) tensor and its two strides, so that a table's columns and torch's rows are both read in place."""


def column(tensor: Tensor) -> Column:
    return tensor, tensor.stride(0), tensor.stride(1)


def record_size(features: int) -> int:
    """After its features, a record holds the depth and a 1, which blends into alpha."""
    return max(16, 1 << (HEAD + features + 1).bit_length())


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


def set_rows(values: Column, i: Block, mask: Block, kept: Block, parts: tuple[Block, ...]) -> None:
    """Write the first rows, with zeros where not `kept`."""
    for k in tl.static_range(len(parts)):
        set_row(values, k, i, mask, tl.where(kept, parts[k], 0.0))


def stacked(parts: tuple[Block, ...], width: Constant, first: Constant = 0, step: Constant = 1) -> Block:
    """(N,) parts as the columns of an (N, width) block, which can be stored in whole cache lines. The rest is zero."""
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


def placed(fields: Block, index: Block, first: Constant, parts: tuple[Block, ...]) -> Block:
    """The (N, W) block `fields`, with each (N,) part in the places where `index`, less `first`, is its number."""
    for k in tl.static_range(len(parts)):
        fields = tl.where(index == first + k, parts[k][:, None], fields)
    return fields


def picked(fields: Block, index: Block, first: Constant, count: Constant) -> Any:
    """The transpose of `placed`: a tuple of (N,) sums."""
    parts: Any = ()
    for k in tl.static_range(count):
        parts += (tl.sum(tl.where(index == first + k, fields, 0.0), 1),)
    return parts
