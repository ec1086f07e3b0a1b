"""Training with lighting: the one loop, given a lighting model's links."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fewsplat.capture.photo import Capture
from fewsplat.depth.prior import DepthPrior
from fewsplat.kernels import device
from fewsplat.scene.lighting.light import Lighting
from fewsplat.scene.lighting.shading import shadings
from fewsplat.scene.scene import Scene
from fewsplat.train import structure
from fewsplat.train.checkpoint import resume
from fewsplat.train.colour import gaussians
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.composition import LitComposition, Model
from fewsplat.train.lighting.outdoor import Outdoor
from fewsplat.train.lighting.seed import LitSeeder
from fewsplat.train.lighting.unconstrained import Unconstrained
from fewsplat.train.loop import Watch, optimise, restructure_still, shots_of
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule, decayed, default_steps
from fewsplat.train.settings import TrainSettings
from fewsplat.train.space import is_cut_out
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View
from fewsplat.train.workspace import Workspace

log = logging.getLogger(__name__)

REVIEWS = (0.0, 0.2, 0.45, 0.75)  # when shadows and transients are found anew, as shares of the run
ONE_LIGHT = 0.1  # photos whose shading differs by less than this share have the same light


@dataclass(frozen=True)
class _Schedule(Schedule):
    more: dict[str, tuple[float, float]] = field(default_factory=dict)

    def rates(self, step: int) -> dict[str, float]:
        return super().rates(step) | decayed(self.more, step / self.steps)


def prepare(
    capture: Capture, priors: Sequence[DepthPrior], settings: TrainSettings
) -> tuple[Workspace, Collection, Model, Trainer]:
    """A trainer with lighting's links and an empty table."""
    space = Workspace.around(capture.photos, priors)
    collection = Collection(list(map(space.photo, capture.photos)), list(map(space.prior, priors)))
    model = Outdoor(collection) if settings.lighting == "outdoor" else Unconstrained(collection, settings.seed)
    poses = Poses([photo.camera for photo in collection.photos])
    trainer = Trainer(Table(), model, LitComposition(model, collection), poses, settings.seed)
    trainer.extras |= collection.state | model.state
    return space, collection, model, trainer


def train_lit(
    capture: Capture,
    priors: Sequence[DepthPrior],
    settings: TrainSettings,
    checkpoint: Path | None = None,
    watch: Watch | None = None,
) -> tuple[Scene, list[float]]:
    """As `train`, for the model that `settings.lighting` names."""
    if settings.lighting == "unconstrained" and device.current() != "cpu":
        log.warning("--lighting unconstrained is only a baseline, and trains on the CPU")
        with device.using("cpu"):
            return train_lit(capture, priors, settings, checkpoint, watch)
    space, collection, model, trainer = prepare(capture, priors, settings)
    photos, seeder = collection.photos, LitSeeder(collection, model)
    views = [View.of(index, *pair) for index, pair in enumerate(zip(photos, collection.priors, strict=True))]
    steps = default_steps(len(views)) if settings.steps is None else settings.steps
    schedule = _Schedule(steps, len(views), settings.seed, model.rates)
    if not resume(checkpoint, trainer):
        trainer.table = seeder.seed()
        model.review(trainer, views, 0)

    def scene(solid: int = 0) -> Scene:
        table, solid = trainer.table, solid or trainer.table.count
        shots = shots_of(photos, space, trainer.poses, np.zeros((len(photos), 3)))
        lighting, shapes = model.lighting(table, solid), space.gaussians_in_world(gaussians(table))
        if not settings.backdrop or all(map(is_cut_out, photos)):
            lighting = replace(lighting, lights=tuple(replace(each, sky=0 * each.sky) for each in lighting.lights))
        unlit = Scene(shapes, shots, space.offset, space.unit, backdrop=table.count - solid, lighting=lighting)
        return replace(unlit.baked(), lighting=lighting)

    def restructure() -> None:
        restructure_still(trainer, views, seeder, replace(settings, densify=settings.densify is not False))

    def stepped() -> None:
        taken = len(trainer.losses)
        model.rate = schedule.rates(taken)["lights"]
        if taken in [round(share * steps) for share in REVIEWS]:
            model.review(trainer, views, taken / steps)
        if watch:
            watch(scene)

    model.rate = schedule.rates(len(trainer.losses))["lights"] if steps else 0
    optimise(trainer, views, restructure, schedule, settings, checkpoint, stepped)
    if settings.prune:
        structure.prune(trainer.table)
    solid = trainer.table.count
    if settings.backdrop:
        seeder.add_backdrop(trainer.table)
    result = scene(solid)
    if isinstance(model, Outdoor) and light_variety(result) < ONE_LIGHT:
        log.warning(
            "The photos are all shaded alike, as in one light or on overcast days, so the split into reflectance, sun "
            "and sky cannot be found: shadows stay in the reflectance. Add photos with the sun in other places"
        )
    return result, trainer.losses


def light_variety(scene: Scene) -> float:
    """How far the oddest photo's shading is from the usual, exposure aside, as a mean log ratio."""
    assert isinstance(scene.lighting, Lighting)
    some, logs = np.s_[:, : len(scene.foreground) : 16], []
    for light in scene.lighting.lights:
        surface = scene.relighter.features(light, scene.shots[0].camera)[some]
        sun, sky = shadings(surface, light.values)
        logs.append(np.log((surface[-1] * sun + sky).mean(axis=0) + 1e-4))
    apart = logs - np.median(logs, axis=0)
    return float(np.abs(apart - np.median(apart, axis=1, keepdims=True)).mean(axis=1).max())
