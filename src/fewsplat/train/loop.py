"""The one training loop: photos and their depth in, a scene out."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from fewsplat.capture.photo import Capture, Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import threaded
from fewsplat.scene.scene import Scene, Shot
from fewsplat.train import dense, structure
from fewsplat.train.backdrop import backdrop
from fewsplat.train.checkpoint import resume, save_checkpoint
from fewsplat.train.colour import PlainColour, gaussians
from fewsplat.train.exposure import Exposure, measure_gains, predictable_part
from fewsplat.train.outline import mark_outlines
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule, default_degree, default_steps
from fewsplat.train.seed import Seeder
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View
from fewsplat.train.workspace import Workspace

CHECKPOINT_SECONDS = 20.0
DEPTH_WEIGHT = 0.05
EXPOSURE_RATE = 2e-3
GROWTH = 0.1  # the share of the Gaussians that a round splits

Watch = Callable[[Callable[[], Scene]], None]
"""Called after each step, with a function that gives the scene so far."""


def train(
    capture: Capture,
    priors: Sequence[DepthPrior],
    settings: TrainSettings,
    checkpoint: Path | None = None,
    watch: Watch | None = None,
) -> tuple[Scene, list[float]]:
    """The scene, and each step's loss. A `checkpoint` that exists is resumed, and it is rewritten now and then.

    A prior may be smaller than its photo.
    """
    space = Workspace.around(capture.photos, priors)
    photos, priors = list(map(space.photo, capture.photos)), list(map(space.prior, priors))
    views = list(threaded(lambda i: View.of(i, photos[i], priors[i].like(photos[i])), range(len(photos))))
    mark_outlines(views, photos)
    is_dense = dense.is_dense(settings, photos)
    sources = list(threaded(dense.halved, photos)) if is_dense else photos  # of the seeds and the backdrop
    priors = list(map(DepthPrior.like, priors, sources))
    gains = measure_gains(sources, priors) if settings.exposure else np.zeros((len(photos), 3))
    trainer, shown = _trainer([photo.camera for photo in photos], gains, settings)
    trained_gains = trainer.composition.parameters.values
    seeder = (dense.CoarseSeeder if is_dense else Seeder)(sources, priors, gains)
    if not resume(checkpoint, trainer):
        trainer.table = seeder.seed()
        trainer.table.sort()

    def scene(backdrop: int = 0) -> Scene:
        shapes = space.gaussians_in_world(gaussians(trainer.table))  # first, since it settles the rest
        shots = shots_of(photos, space, trainer.poses, trained_gains)
        return Scene(shapes, shots, space.offset, space.unit, backdrop=backdrop)

    def restructure() -> None:
        if is_dense:
            dense.restructure(trainer.table, settings.prune)
        else:
            restructure_still(trainer, views, seeder, settings)

    steps = default_steps(len(views)) if settings.steps is None else settings.steps
    schedule = (dense.DenseSchedule if is_dense else Schedule)(steps, len(views), settings.seed)
    optimise(trainer, views, restructure, schedule, settings, checkpoint, lambda: watch and watch(scene))
    if settings.prune:
        structure.prune(trainer.table)
    behind = backdrop(sources, priors, trained_gains + shown) if settings.backdrop else Table()
    if behind.count:
        trainer.table.append(behind.all_rows())
    return scene(behind.count), trainer.losses


def _trainer(cameras: Sequence[Camera], log_gains: Array, settings: TrainSettings) -> tuple[Trainer, Array | float]:
    """One with an empty table, and the part of the gains that it leaves to view-dependent colour."""
    degree = default_degree(len(cameras)) if settings.sh_degree is None else settings.sh_degree
    shown, belief = predictable_part(log_gains, cameras) if degree and len(cameras) > 2 else (0, 0)
    exposure = Exposure(log_gains - shown, EXPOSURE_RATE * settings.exposure * (1 - belief))
    return Trainer(Table(), PlainColour(degree), exposure, Poses(cameras), settings.seed), shown


def shots_of(photos: Sequence[Photo], space: Workspace, poses: Poses, log_gains: Array) -> tuple[Shot, ...]:
    return tuple(
        Shot(
            photo.name,
            space.camera_in_world(poses.camera(index)),
            photo.distortion,
            tuple(np.exp(log_gains[index]).tolist()),
            photo.source,
        )
        for index, photo in enumerate(photos)
    )


def optimise(
    trainer: Trainer,
    views: Sequence[View],
    restructure: Callable[[], None],
    schedule: Schedule,
    settings: TrainSettings,
    checkpoint: Path | None = None,
    stepped: Callable[[], object] = lambda: None,
) -> None:
    """Take the steps of the schedule that the trainer has not yet taken."""
    saved, left = time.monotonic(), range(len(trainer.losses), schedule.steps)
    for step in track(left, "Training", len(left)):
        if schedule.restructures(step):
            restructure()
        rates = schedule.rates(step) | ({} if settings.refine_poses else {"poses": 0.0})
        trainer.step(views[schedule.view(step)], rates, DEPTH_WEIGHT * settings.depth_loss)
        stepped()
        # The last step is kept sooner, or a kill in what follows would lose these steps too.
        if checkpoint and time.monotonic() - saved >= CHECKPOINT_SECONDS / (4 if step == left[-1] else 1):
            save_checkpoint(checkpoint, trainer)
            saved = time.monotonic()
    trainer.settle()


def restructure_still(trainer: Trainer, views: Sequence[View], seeder: Seeder, settings: TrainSettings) -> None:
    if settings.prune:
        for view in views:
            structure.judge(trainer, view)
        structure.prune(trainer.table)
    if settings.densify:
        structure.split(trainer.table, int(GROWTH * trainer.table.count))
        for view in views:
            seeder.densify(trainer.table, view.photo, trainer.poses.camera(view.photo))
    trainer.table.sort()
