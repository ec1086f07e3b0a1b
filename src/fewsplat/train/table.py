"""Everything that training keeps for each Gaussian, as named columns."""

from collections.abc import Mapping

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.memory import padded, zeros


class Table:
    """Columns of float32 (width, capacity), of which the first `count` places are live.

    Optimiser state and statistics are columns too, so they follow their Gaussians through every change.
    """

    def __init__(self) -> None:
        self.columns: dict[str, Array] = {}
        self.count = 0
        self.capacity = 0

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def column(self, name: str, width: int) -> Array:
        """The column of that name, made of zeros if it is new."""
        if name not in self.columns:
            self.columns[name] = zeros((width, self.capacity))
        return self.columns[name]

    def rows(self, name: str) -> Array:
        """A (count, width) view of a column's live part."""
        return self.columns[name][:, : self.count].T

    def all_rows(self) -> dict[str, Array]:
        """Every column's `rows`, as `append` takes them."""
        return {name: self.rows(name) for name in self.columns}

    def append(self, rows: Mapping[str, Array]) -> None:
        """Add Gaussians from (N, width) values by name. The columns not named get zeros."""
        start, stop = self.count, self.count + len(next(iter(rows.values())))
        if stop > self.capacity:
            # An odd number of cache lines, or the rows of a column would compete for the same cache sets.
            self.capacity = padded(stop + stop // 2, 32) + 16
            for name, old in self.columns.items():
                self.columns[name] = zeros((len(old), self.capacity))
                self.columns[name][:, :start] = old[:, :start]
        for column in self.columns.values():
            column[:, start:stop] = 0
        for name, values in rows.items():
            self.column(name, values.shape[1])[:, start:stop] = values.T
        self.count = stop

    def select(self, indices: Array) -> None:
        """Keep these Gaussians, in this order."""
        for column in self.columns.values():
            for line in column:
                line[: len(indices)] = np.take(line, indices)
        self.count = len(indices)

    def sort(self) -> None:
        """Into Morton order, so that Gaussians close in space are close in memory."""
        means = self.rows("means")
        cells = ((means / (1 + np.abs(means).max(axis=1, keepdims=True)) + 1) * 511.5).astype(np.int32)
        spread = np.sum([(np.arange(1024) >> bit & 1) << 3 * bit for bit in range(10)], axis=0)
        codes = spread[cells[:, 0]] | spread[cells[:, 1]] << 1 | spread[cells[:, 2]] << 2
        self.select(np.sort(codes << 32 | np.arange(self.count)) & 0xFFFFFFFF)
