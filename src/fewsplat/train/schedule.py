"""How long training runs, and what it does when."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fewsplat.capture.photo import DENSE

RATES = {
    # (at the first step, at the last). Positions move in pixels of the photo that seeded them.
    "means": (0.6, 0.06),
    "quats": (0.03, 0.01),
    "scales": (0.07, 0.02),
    "opacities": (0.1, 0.03),
    "base": (0.004, 0.0012),
    "rest": (0.003, 0.001),
    "poses": (0.05, 0.01),
}
FADE = 0.45  # a Gaussian stays opaque only while the photos agree that it should
SHORT = 105  # steps. A longer run fades no more in all, and ends with smaller steps
ROUNDS = (0.25, 0.5)  # when Gaussians are pruned and added, as shares of the run


def decayed(rates: dict[str, tuple[float, float]], done: float) -> dict[str, float]:
    """Each (first, last) rate when the share `done` of a run has passed."""
    return {name: first * (last / first) ** done for name, (first, last) in rates.items()}


def default_steps(photos: int) -> int:
    """Past two dozen photos, each mostly shows what others do, and gets fewer steps."""
    return 30 + 25 * photos if photos < DENSE else min(34 * photos, 600 + 9 * photos)


def default_degree(photos: int) -> int:
    """Few photos cannot tell view-dependent colour from wrong depth."""
    return 0 if photos < 6 else 2


@lru_cache(1)
def _order(seed: int, turn: int, views: int) -> list[int]:
    return np.random.default_rng([seed, turn]).permutation(views).tolist()


@dataclass(frozen=True)
class Schedule:
    steps: int
    views: int
    seed: int

    def view(self, step: int) -> int:
        """Each pass takes every view once, in an order of its own."""
        turn, place = divmod(step, self.views)
        return _order(self.seed, turn, self.views)[place]

    def rates(self, step: int) -> dict[str, float]:
        done, brevity = step / self.steps, min(1, SHORT / self.steps)
        rates = decayed({name: (first, brevity**0.5 * last) for name, (first, last) in RATES.items()}, done)
        return rates | {"fade": FADE * brevity**0.7}

    def restructures(self, step: int) -> bool:
        """Never before every view has been seen twice, or when what is added could not settle."""
        return 2 * self.views <= step <= self.steps - 4 * self.views and step in [round(self.steps * s) for s in ROUNDS]
