"""The Phototourism protocol: a test photo's light is fitted on its left half, and the right half scored."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.evaluate.align import align
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.scene.scene import Scene
from fewsplat.train.lighting.new_light import fit_light


def split(photo: Photo) -> tuple[Photo, Photo]:
    """The photo with its right half masked, and with its left half masked."""
    kept = np.ones(photo.pixels.shape[:2], bool) if photo.mask is None else photo.mask
    left = kept & (np.arange(kept.shape[1]) < kept.shape[1] // 2)
    if not (left.any() and (kept & ~left).any()):
        raise InputError(f"Half of {photo.name} is masked, and scoring needs both; choose others with --views")
    return replace(photo, pixels=photo.pixels * left[..., None], mask=left), replace(photo, mask=kept & ~left)


def align_lit(scene: Scene, photo: Photo, starts: Sequence[Camera]) -> Camera:
    """As `align`. Another photo's light misleads it, so it is repeated in this one's."""
    camera = align(scene, photo, starts)
    if scene.lighting is None:
        return camera
    light = fit_light(scene, replace(photo, camera=camera.resized(photo.camera.width, photo.camera.height)))
    return align(scene.baked(light), photo, [camera])


def render_like(scene: Scene, photo: Photo) -> Array:
    """uint8 pixels from the photo's camera, in its unmasked part's light or, if plain, at its exposure."""
    if scene.lighting:
        return scene.render(photo.camera, light=fit_light(scene, photo)).pixels
    colour = scene.render(photo.camera).colour
    drawn, wanted = colour[photo.mask], photo.pixels[photo.mask]
    gains = (drawn * wanted).sum(axis=0, dtype=float) / ((drawn * drawn).sum(axis=0, dtype=float) + 1e-9)
    return (colour * gains + 0.5).clip(0, 255).astype(np.uint8)
