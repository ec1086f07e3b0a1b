"""Noticing that cameras come from another reconstruction than a scene's own, and so lie in another world."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from fewsplat.capture.colmap import ModelView, as_stored
from fewsplat.capture.photo import Photo
from fewsplat.evaluate.cameras import carry, pair_errors
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.scene.scene import Scene

log = logging.getLogger(__name__)

_APART = 0.05  # of the scene's unit: more than refining moves a camera
_COPIED, _UNRELATED = 1e-3, 10.0  # degrees of relative rotation
_COMPARED = 12


def against(scene: Scene, poses: Mapping[str, Array], source: Path) -> Scene:
    """The scene, counted as `solved` if the input's `poses`, by stem, are not those that it was fitted with."""
    shared = [(camera, camera.posed(poses[stem])) for stem, camera in scene.cameras.items() if stem in poses]
    if scene.solved or not _apart(scene.unit, shared):
        return scene
    log.warning("The cameras in %s are not those of the fit, so test poses are carried over and aligned", source)
    return replace(scene, solved=True)


def fitted_to(scene: Scene, photos: Sequence[Photo]) -> bool:
    """Whether these are the scene's photos, in its world."""
    return {photo.stem for photo in photos} == scene.cameras.keys() and in_world_of(scene.cameras, photos, scene.unit)


def in_world_of(cameras: Mapping[str, Camera], photos: Sequence[Photo], unit: float) -> bool:
    """Whether `cameras`, by stem, have some of these photos, in the same places."""
    shared = [(photo.camera, cameras[photo.stem]) for photo in photos if photo.stem in cameras]
    return bool(shared) and not _apart(unit, shared)


def into_scene(scene: Scene, views: Sequence[ModelView]) -> Callable[[Camera], Camera]:
    """What takes a model's cameras to the world of a scene that solved its own.

    The model must hold some of the same photos, placed alike by another solver. A path that only shares their names is
    not alike, and a copy that was moved on purpose is exactly alike.
    """
    theirs = {view.stem: view.stated for view in views}
    shots = [shot for shot in scene.shots if shot.stem in theirs and scene.solved]
    shots = shots[:: len(shots) // _COMPARED + 1]
    given = [theirs[shot.stem] for shot in shots]
    ours = [as_stored(shot.camera, shot.source)[0] for shot in shots]
    if len(shots) > 1 and _apart(scene.unit, list(zip(ours, given, strict=True))):
        turns, baselines = np.median(pair_errors(given, ours), axis=1)
        if _COPIED < turns < _UNRELATED and baselines < 2 * _UNRELATED:
            log.warning("--cameras is another reconstruction of these photos, and is moved into the scene's world")
            return partial(carry, true=given, solved=ours)
    return lambda camera: camera


def _apart(unit: float, pairs: Sequence[tuple[Camera, Camera]]) -> bool:
    return bool(pairs and np.median([np.linalg.norm(a.centre - b.centre) for a, b in pairs]) > _APART * unit)
