"""A set of Gaussians at rest, one row each."""

import math
from dataclasses import dataclass

import numpy as np

from fewsplat.geometry.arrays import Array


@dataclass(frozen=True, eq=False)
class Gaussians:
    """float32 values, as a 3DGS file holds them."""

    means: Array  # (N, 3)
    quats: Array  # (N, 4) wxyz
    log_scales: Array  # (N, 3)
    opacity_logits: Array  # (N,)
    harmonics: Array  # (N, K, 3), K being 1, 4, 9 or 16

    def __post_init__(self) -> None:
        n = len(self.means)
        shapes = [value.shape for value in vars(self).values()]
        if shapes not in ([(n, 3), (n, 4), (n, 3), (n,), (n, k, 3)] for k in (1, 4, 9, 16)):
            raise ValueError(f"the Gaussians' arrays do not fit together: {shapes}")

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: slice | Array) -> "Gaussians":
        return Gaussians(*(part[rows] for part in vars(self).values()))

    @property
    def degree(self) -> int:
        """Of the spherical harmonics."""
        return math.isqrt(self.harmonics.shape[1]) - 1


def joined(first: Gaussians, second: Gaussians) -> Gaussians:
    """One after the other, with the harmonics that either lacks at zero."""
    *shapes, harmonics = zip(vars(first).values(), vars(second).values(), strict=True)
    bands = max(part.shape[1] for part in harmonics)
    padded = [np.pad(part, ((0, 0), (0, bands - part.shape[1]), (0, 0))) for part in harmonics]
    return Gaussians(*map(np.concatenate, (*shapes, padded)))
