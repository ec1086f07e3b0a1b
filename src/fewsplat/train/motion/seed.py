"""Moving Gaussians from one keyframe's depth."""

from collections.abc import Sequence

import cv2
import numpy as np

from fewsplat.capture.rig.recording import Frame
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.lookup import sightings
from fewsplat.train.motion.flow import Flow, velocities
from fewsplat.train.seed import Seeder
from fewsplat.train.surfels import Rows
from fewsplat.train.table import Table

WRONG = 15  # levels of error from which a missing surface matters
DURATION = 1.05  # of the frames that a keyframe stands for


class Keyframe:
    """`frames` are of one instant, and `around` those near it in time. It stands for `span` frames."""

    def __init__(
        self, frames: Sequence[Frame], priors: Sequence[DepthPrior], around: Sequence[Frame], gains: Array, span: int
    ) -> None:
        self.frames, self.priors, self._span = frames, priors, span
        self._time = float(np.mean([frame.time for frame in frames]))
        self._seeder = Seeder([f.photo for f in frames], priors, np.log(gains[[f.camera for f in frames]]))
        self._flows = []
        for frame, prior in zip(frames, priors, strict=True):
            own = [other for other in around if other.camera == frame.camera]
            place = own.index(frame)
            self._flows.append(Flow.of(frame, own[:place][-1:] + own[place + 1 :][:1], prior.depth))

    def seed(self) -> Rows:
        table = self._seeder.seed()
        table.sort()
        return self._set_moving(table, 0)

    def missing(self, table: Table, errors: Sequence[Array]) -> Rows:
        """Gaussians for the surfaces that the table lacks at this instant, where `errors` show the lack."""
        elapsed = self._time - table.rows("times")
        shown = np.flatnonzero(np.abs(elapsed) < np.exp(table.rows("durations")))
        rows = {name: table.rows(name)[shown] for name in ("means", "quats", "scales", "opacities", "base", "pixel")}
        rows["means"] += table.rows("velocities")[shown] * rows["pixel"] * elapsed[shown]
        now = Table()
        now.append(rows)
        for index, frame in enumerate(self.frames):
            start = now.count
            self._seeder.densify(now, index, frame.photo.camera)
            inside, at, _ = sightings(frame.photo.camera, now.rows("means")[start:])
            wrong = cv2.blur(errors[index], (3, 3))[at] > WRONG
            now.select(np.concatenate([np.arange(start), start + inside[wrong]]))
        return self._set_moving(now, len(shown))

    def _set_moving(self, table: Table, start: int) -> Rows:
        rows = {name: table.rows(name)[start:] for name in table.columns}
        return rows | {
            "velocities": velocities(rows["means"], self._flows) / rows["pixel"],
            "times": np.full_like(rows["pixel"], self._time),
            "durations": np.full_like(rows["pixel"], np.log(DURATION * self._span)),
        }
