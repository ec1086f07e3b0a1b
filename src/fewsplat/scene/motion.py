"""Gaussians that each travel in a straight line and show for a while. Time is counted in frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.scene.gaussians import Gaussians, joined

LEAST_PRESENCE = 0.03
"""Below this share of its opacity, a Gaussian is left out."""
_PREFIX = "motion."
_NAMES = *(part.name for part in fields(Gaussians)), "velocities", "times", "log_durations"


@dataclass(frozen=True, eq=False)
class Block:
    """What moves during some frames. At `t`, opacity is multiplied by exp(-((t - time) / duration)^4)."""

    frames: range
    gaussians: Gaussians  # each as it is at its own time
    velocities: Array  # (N, 3)
    times: Array  # (N,)
    log_durations: Array  # (N,)

    def __post_init__(self) -> None:
        n = len(self.gaussians)
        if (self.velocities.shape, self.times.shape, self.log_durations.shape) != ((n, 3), (n,), (n,)):
            raise ValueError("the arrays of motion do not fit the Gaussians")

    @classmethod
    def empty(cls, frames: range) -> Self:
        shapes = (3,), (4,), (3,), (), (1, 3), (3,), (), ()
        return cls.of(frames, {name: np.zeros((0, *s), np.float32) for name, s in zip(_NAMES, shapes, strict=True)})

    def arrays(self, prefix: str = "") -> dict[str, Array]:
        parts = vars(self.gaussians) | vars(self)
        return {prefix + name: parts[name] for name in _NAMES}

    @classmethod
    def of(cls, frames: range, arrays: Mapping[str, Array], prefix: str = "") -> Self:
        parts = [arrays[prefix + name] for name in _NAMES]
        return cls(frames, Gaussians(*parts[:5]), *parts[5:])

    def at(self, time: float) -> Gaussians:
        elapsed = np.float32(time) - self.times
        log_presence = -np.square(np.square(elapsed * np.exp(-self.log_durations)))
        shown = np.flatnonzero(log_presence > np.log(LEAST_PRESENCE))
        g, log_presence = self.gaussians[shown], log_presence[shown]
        logits = log_presence - np.log(np.exp(-g.opacity_logits.clip(-30, 30)) - np.expm1(log_presence))
        return replace(g, means=g.means + self.velocities[shown] * elapsed[shown, None], opacity_logits=logits)


@dataclass(frozen=True, eq=False)
class Motion:
    blocks: Sequence[Block]  # in order of time, without gaps
    fps: float

    @property
    def count(self) -> int:
        return sum(len(block.gaussians) for block in self.blocks)

    @property
    def frames(self) -> range:
        """Those that were fitted. Before them, the first is held."""
        return range(self.blocks[0].frames.start, self.blocks[-1].frames.stop)

    def over(self, still: Gaussians, frame: float) -> Gaussians:
        """The Gaussians of one frame, followed by the `still` ones."""
        frame = max(frame, self.frames.start)
        return joined(next(b for b in self.blocks if frame < b.frames.stop - 0.5).at(frame), still)

    def arrays(self) -> dict[str, Array]:
        edges = [self.frames.start, *(block.frames.stop for block in self.blocks)]
        named = {f"{_PREFIX}edges": np.array(edges), f"{_PREFIX}fps": np.array([self.fps])}
        for number, block in enumerate(self.blocks):
            named |= block.arrays(f"{_PREFIX}{number}.")
        return named

    @classmethod
    def of(cls, arrays: Mapping[str, Array]) -> Self | None:
        """From `arrays`; None if they hold no motion. Raises KeyError or ValueError if they are damaged."""
        if f"{_PREFIX}edges" not in arrays:
            return None
        edges = arrays[f"{_PREFIX}edges"].tolist()
        if len(edges) < 2 or edges[0] < 0 or (np.diff(edges) <= 0).any():
            raise ValueError("the frames of motion are not in order")
        blocks = [Block.of(range(*ends), arrays, f"{_PREFIX}{number}.") for number, ends in enumerate(pairwise(edges))]
        return cls(blocks, float(arrays[f"{_PREFIX}fps"].item()))
