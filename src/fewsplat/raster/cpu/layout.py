"""How the CPU kernels cut up and store their work."""

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline
from fewsplat.kernels.lanes import LANES, Lanes, ints, lane_index
from fewsplat.kernels.memory import load, store
from fewsplat.kernels.vectors import Vector

CHUNK = 4096
"""Gaussians in one job."""
TILE = 32
"""A tile's side in pixels. It is 8x8 blocks of 4x4: a block is one vector, and a set of blocks is 64 bits."""
BLOCKS = 64
SQUARE = LANES * LANES
"""Elements in sixteen vectors."""


@inline
def chunk_range(job: int, count: int) -> range:
    """The first Gaussian of each vector in a job."""
    return range(job * CHUNK, min(count, (job + 1) * CHUNK), LANES)


@inline
def row(column: Array, index: int, first: int) -> Lanes:
    """Sixteen Gaussians' values from one row of a column."""
    return load(column, index * column.shape[1] + first)


@inline
def set_row(column: Array, index: int, first: int, value: Lanes) -> None:
    store(column, index * column.shape[1] + first, value)


@inline
def vector(column: Array, first: int) -> Vector:
    return row(column, 0, first), row(column, 1, first), row(column, 2, first)


@inline
def was_seen(seen: Array, first: int) -> Lanes:
    """Which of sixteen Gaussians reached the image."""
    return (ints(seen[first // LANES]) >> lane_index()) & 1 != 0
