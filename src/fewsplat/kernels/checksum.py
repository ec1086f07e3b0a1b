"""Noticing that arrays have changed, as fast as memory can be read."""

from collections.abc import Iterable

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.compiler import kernel


@kernel
def _weighted_sum(words: Array) -> np.uint64:
    total = np.uint64(0)
    for i in range(len(words)):
        total += np.uint64(words[i]) * np.uint64(np.uint32(2 * i + 1))
    return total


def checksums(arrays: Iterable[Array]) -> list[int]:
    """Of float32 values and their order."""
    return [_weighted_sum(np.asarray(array, np.float32).ravel("K").view(np.uint32)) for array in arrays]
