"""What a matcher gives: rough correspondences, from which precise and dense ones are grown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.picture import Picture


@dataclass(frozen=True, eq=False)
class Seeds:
    """The likeliest come first."""

    first: Array  # (N, 2) positions in one picture
    second: Array  # (N, 2) positions in the other
    jacobians: Array  # (N, 2, 2): how a small step in the first moves the second

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, chosen: Array | slice) -> Self:
        return type(self)(self.first[chosen], self.second[chosen], self.jacobians[chosen])

    def reversed(self) -> Self:
        return type(self)(self.second, self.first, np.linalg.inv(self.jacobians))


Matcher: TypeAlias = Callable[[Picture, Picture], Seeds]


def from_positions(first: Array, second: Array) -> Seeds:
    """Seeds for a matcher that knows no local shape: each takes the affine map that fits its neighbours."""
    steps, moves = first[None] - first[:, None], second[None] - second[:, None]
    near = np.argsort((steps**2).sum(axis=2), axis=1)[:, 1:13, None]
    steps, moves = np.take_along_axis(steps, near, 1), np.take_along_axis(moves, near, 1)
    weights = 1 / (4 + (moves**2).sum(axis=2, keepdims=True))
    for _ in range(5):
        weighted = (weights * steps).mT
        transposed = np.linalg.solve(weighted @ steps + 1e-6 * np.eye(2), weighted @ moves)
        weights = 1 / (4 + ((steps @ transposed - moves) ** 2).sum(axis=2, keepdims=True))
    return Seeds(first, second, transposed.mT)[np.linalg.det(transposed) > 0.01]
