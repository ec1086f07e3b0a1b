"""Training on many photos: few, coarse seeds, which are then split where the photos ask for detail.

With few photos, depth must place every Gaussian. With many, the photos can, and a seed for each pixel of each
photo would only stack up layers that slow every step.
"""

from collections.abc import Sized
from dataclasses import dataclass

from fewsplat.capture.photo import DENSE, Photo
from fewsplat.depth.prior import PROPOSED, VERIFIED
from fewsplat.train import structure
from fewsplat.train.schedule import Schedule
from fewsplat.train.seed import Seeder
from fewsplat.train.settings import TrainSettings
from fewsplat.train.table import Table

SAME = {VERIFIED: 0.1, PROPOSED: 0.3}  # as the seeder's, but training can move a surface this far
ROUNDS = (0.15, 0.3, 0.45, 0.6)
GROWTH = 0.25
PACE = {"means": 0.3, "base": 2.0, "rest": 2.0}  # factors on the rates. A seed's pixel is two of the photo's
SETTLED = 0.4  # the share of the run after which cameras move: until then they would follow the seeds' errors


def is_dense(settings: TrainSettings, photos: Sized) -> bool:
    """Whether these photos are trained so. Depth of half their size is then enough."""
    return len(photos) >= DENSE and settings.densify is not False and settings.lighting == "none"


@dataclass(frozen=True)
class DenseSchedule(Schedule):
    def rates(self, step: int) -> dict[str, float]:
        factors = PACE | {"poses": step >= SETTLED * self.steps}
        return {name: rate * factors.get(name, 1) for name, rate in super().rates(step).items()}

    def restructures(self, step: int) -> bool:
        return self.views <= step <= self.steps - 2 * self.views and step in [round(self.steps * s) for s in ROUNDS]


def halved(photo: Photo) -> Photo:
    return photo.resized(-(-photo.camera.width // 2), -(-photo.camera.height // 2))


class CoarseSeeder(Seeder):
    """It is given `halved` photos."""

    same = SAME

    def seed(self) -> Table:
        table = super().seed()
        table.rows("pixel")[:] /= 2  # splitting goes on down to the whole photos' pixels
        return table


def restructure(table: Table, prune: bool) -> None:
    if prune:
        structure.prune(table)
    structure.split(table, int(GROWTH * table.count))
    table.sort()
