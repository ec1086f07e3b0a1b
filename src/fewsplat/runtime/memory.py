"""Refusing a run that cannot fit in memory, which the system would otherwise kill, late and without a word."""

import math
from collections.abc import Sequence
from functools import cache

import psutil

from fewsplat.runtime.errors import InputError


@cache
def installed() -> int:
    """Bytes of memory and swap."""
    return int(psutil.virtual_memory().total + psutil.swap_memory().total)


def require_room(shapes: Sequence[tuple[int, ...]], count: int, bytes_each: float) -> None:
    """`shapes` are those of the first of `count` photos, and a run takes at least `bytes_each` for a pixel."""
    needed, total = bytes_each * sum(shape[0] * shape[1] for shape in shapes), installed()
    if needed > total:
        needed, side = needed * count / len(shapes), max(max(shape) for shape in shapes)
        fitting = int(side * math.sqrt(total / needed / 2))  # half is left for the Gaussians and other programs
        raise InputError(
            f"{count} photos of {side} px need over {needed / 2**30:.1f} GB of memory, and this machine has "
            f"{total / 2**30:.1f}; give --size {fitting}, or choose fewer with --views"
        )
