"""Lists of Gaussians for each tile, nearest first.

A pair is one Gaussian in one tile. Pairs are numbered (their slots) in the order of the Gaussians and
listed in the order of the tiles, so blending reads one run of the list and projection one run of slots.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import inline, kernel
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import pointer, stack
from fewsplat.kernels.threads import jobs
from fewsplat.raster.cpu.layout import chunk_range

_MAX_DIGIT = 11
_BUCKETS = 1 << _MAX_DIGIT
LOW = 0xFFFFFFFF


@kernel
def allot(tally: Array, starts: Array, job_slots: Array) -> None:
    """Turn the (jobs, tiles) counts into places within each tile's list, and find where lists and jobs begin."""
    for tile in range(len(starts)):
        starts[tile] = 0
    job_slots[0] = 0
    for job in range(len(tally)):
        pairs = 0
        for tile in range(tally.shape[1]):
            count = tally[job, tile]
            tally[job, tile] = starts[tile + 1]
            starts[tile + 1] += count
            pairs += count
        job_slots[job + 1] = job_slots[job] + pairs
    for tile in range(1, len(starts)):
        starts[tile] += starts[tile - 1]


@kernel
def scatter(
    queue: Array,
    count: int,
    spans: Array,
    keys: Array,  # (capacity,) int32: the bits of positive depths, which sort as the depths do
    seen: Array,
    tally: Array,
    starts: Array,
    job_slots: Array,
    slots: Array,
    owners: Array,
    entries: Array,  # (pairs,) int64: key, slot
) -> None:
    listed, owner, begins = pointer(entries, 0), pointer(owners, 0), pointer(starts, 0)
    for job in jobs(queue):
        places, slot = pointer(tally[job], 0), job_slots[job]
        for i in chunk_range(job, count):
            slots[i // LANES] = slot
            left = np.int64(seen[i // LANES])
            while left:
                g = i + trailing_zeros(left)
                left &= left - 1
                across, down = pointer(spans, g)[0], pointer(spans, g)[spans.shape[1]]
                key = np.int64(pointer(keys, g)[0]) << 32
                for tile_y in range(down & 0xFFFF, (down >> 16) + 1):
                    for tile_x in range(across & 0xFFFF, (across >> 16) + 1):
                        tile = tile_y * tally.shape[2] + tile_x
                        listed[begins[tile] + places[tile]] = key | slot
                        places[tile] += 1
                        owner[slot] = g
                        slot += 1


@inline
def _radix_pass(source: Any, target: Any, count: int, least: int, shift: int, width: int, places: Any) -> None:
    digits = (1 << width) - 1
    for digit in range(digits + 1):
        places[digit] = 0
    for i in range(count):
        places[(source[i] - least) >> shift & digits] += 1
    place = 0
    for digit in range(digits + 1):
        place, places[digit] = place + places[digit], place
    for i in range(count):
        entry = source[i]
        digit = (entry - least) >> shift & digits
        target[places[digit]] = entry
        places[digit] += 1


@kernel
def sort(queue: Array, starts: Array, owners: Array, entries: Array, spare: Array) -> None:
    """Sort each list by depth, ties in the Gaussians' order, and put each entry's Gaussian in place of its key."""
    places, owner = stack(np.int32, _BUCKETS), pointer(owners, 0)
    for tile in jobs(queue):
        count = starts[tile + 1] - starts[tile]
        if count == 0:
            continue
        result = source = pointer(entries, starts[tile])
        target = pointer(spare, starts[tile])
        least = most = source[0]
        for i in range(count):
            least, most = min(least, source[i]), max(most, source[i])
        least &= ~LOW
        varying = 64 - leading_zeros((most - least) >> 32 | 1)  # only these bits of the keys differ
        widest = max(4, min(_MAX_DIGIT, 63 - leading_zeros(count)))
        passes = (varying + widest - 1) // widest
        width = (varying + passes - 1) // passes
        for done in range(passes):
            _radix_pass(source, target, count, least, 32 + done * width, width, places)
            source, target = target, source
        for i in range(count):
            slot = source[i] & LOW
            result[i] = np.int64(owner[slot]) << 32 | slot
