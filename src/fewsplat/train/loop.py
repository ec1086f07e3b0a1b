"""The one training loop: photos and their depth in, a scene out."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewsplat.capture.photo import Capture, Distortion
from fewsplat.depth.prior import PROPOSED, VERIFIED, DepthPrior
from fewsplat.runtime.progress import track
from fewsplat.scene.scene import Scene, Shot
from fewsplat.train import structure
from fewsplat.train.backdrop import backdrop
from fewsplat.train.checkpoint import load_checkpoint, save_checkpoint
from fewsplat.train.colour import PlainColour, gaussians
from fewsplat.train.exposure import Exposure
from fewsplat.train.poses import Poses
from fewsplat.train.seed import Seeder, log_gains, morton_order
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.tune import T
from fewsplat.train.view import View
from fewsplat.train.workspace import Workspace

CHECKPOINT_SECONDS = 20.0


def default_steps(photos: int) -> int:
    return 60 + 15 * photos


def train(
    capture: Capture, priors: Sequence[DepthPrior], settings: TrainSettings, checkpoint: Path | None = None
) -> tuple[Scene, list[float]]:
    """The scene, and each step's loss. A `checkpoint` that exists is resumed, and it is rewritten now and then."""
    space = Workspace.around(capture.photos, priors)
    photos, priors = (
        [space.photo(photo) for photo in capture.photos],
        [space.prior(prior) for prior in priors],
    )
    views = [View.of(index, *pair) for index, pair in enumerate(zip(photos, priors, strict=True))]
    gains = log_gains(photos, priors) if settings.exposure else np.zeros((len(photos), 3))
    seeder = Seeder(photos, priors, gains)
    exposure = Exposure(gains, T.exposure * settings.exposure)
    trainer = Trainer(
        Table(),
        PlainColour(settings.sh_degree or T.degree),
        exposure,
        Poses([p.camera for p in photos]),
        settings.seed,
    )
    if checkpoint and checkpoint.exists():
        load_checkpoint(checkpoint, trainer)
        logging.getLogger(__name__).info("Resuming from step %d", len(trainer.losses))
    else:
        trainer.table = seeder.seed()
        trainer.table.select(morton_order(trainer.table.rows("means")))

    steps = default_steps(len(views)) if settings.steps is None else settings.steps
    saved, table = time.monotonic(), trainer.table
    for step in track(range(len(trainer.losses), steps), "Training", steps - len(trainer.losses)):
        f = step / steps
        rates = {k: getattr(T, k) * T.all_decay**f for k in ("quats", "scales", "opacities", "base", "rest")}
        rates |= {"means": T.means * T.decay**f, "poses": T.poses * T.decay**f * settings.refine_poses}
        order = np.random.default_rng([settings.seed, step // len(views)]).permutation(len(views))
        trainer.step(views[order[step % len(views)]], rates, T.dw * settings.depth_loss)
        if step + 1 in [round(steps * share) for share in T.rounds]:
            if T.prune:
                for view in views:
                    structure.judge(trainer, view)
                structure.prune(table)
            if T.split:
                structure.split(table, int(T.split * table.count))
            if T.dens:
                for view in views:
                    seeder.add(
                        table,
                        view.photo,
                        trainer.poses.camera(view.photo),
                        {VERIFIED: T.tau, PROPOSED: T.tau},
                    )
            table.select(morton_order(table.rows("means")))
        if checkpoint and time.monotonic() - saved > CHECKPOINT_SECONDS:
            save_checkpoint(checkpoint, trainer)
            saved = time.monotonic()

    if settings.backdrop and T.back:
        behind = backdrop(table, photos, priors, exposure.parameters.values)
        table.append({name: behind.rows(name) for name in behind.columns})
    shots = tuple(
        Shot(
            photo.name,
            space.camera_in_world(trainer.poses.camera(index)),
            photo.source.distortion if photo.source else Distortion(),
            tuple(np.exp(exposure.parameters.values[index]).tolist()),
        )
        for index, photo in enumerate(photos)
    )
    return Scene(space.gaussians_in_world(gaussians(table)), shots, space.offset, space.unit), trainer.losses
