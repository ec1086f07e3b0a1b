"""The light of a photo that was not trained on, fitted to the frozen scene."""

from dataclasses import replace

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.memory import zeros
from fewsplat.runtime.errors import InputError
from fewsplat.scene.lighting.light import Light
from fewsplat.scene.lighting.networks import combine, combine_backward
from fewsplat.scene.lighting.relight import Relighter, unblended
from fewsplat.scene.lighting.shadows import Shadows
from fewsplat.scene.lighting.sky import fit_sky
from fewsplat.scene.scene import Scene
from fewsplat.train.adam import PhotoValues
from fewsplat.train.lighting import solve
from fewsplat.train.lighting.skyline import find_sky

CODE_STEPS, CODE_RATE = 128, 0.1  # the Phototourism protocol's


def fit_light(scene: Scene, photo: Photo) -> Light:
    """From the pixels that the photo's mask keeps, and no others. Its camera is in the scene's world."""
    relighter, camera = scene.relighter, photo.camera.rebased(scene.origin)
    lighting, kept = relighter.lighting, np.ones(photo.pixels.shape[:2], bool) if photo.mask is None else photo.mask
    photo = replace(photo, camera=camera, pixels=photo.pixels * kept[..., None])
    image = relighter.planes(lighting.lights[0], camera)
    covered = image[-1, : camera.height, : camera.width] > 0.8
    sky = find_sky(photo, covered, lighting.compass, vouched=True)
    usable = kept & ~sky & covered
    if usable.sum() < solve.FEWEST:
        raise InputError(
            f"{photo.name} shows too little of the scene to fit its light; check its camera and transparency"
        )
    if lighting.weights is None:
        rough = Shadows(relighter.splats, relighter.solid, scene.unit, solve.CASTERS)
        samples = solve.Samples.of(image, camera, photo.pixels, usable)
        lean = solve.usual_lean(np.stack([light.values for light in lighting.lights]), lighting.compass)
        values = solve.solve_light(samples, rough, relighter.shadows, lighting.compass, lean)
    else:
        values = _fit_codes(relighter, camera, photo.pixels, usable)
    return Light(values, fit_sky(photo, sky, lighting.compass))


def _fit_codes(relighter: Relighter, camera: Camera, pixels: Array, usable: Array) -> Array:
    """Adam on the absolute error, from the mean of the photos' codes."""
    lights, codes = relighter.lighting.lights, PhotoValues(1, len(relighter.lighting.lights[0].values))
    codes.values[0] = np.mean([light.values for light in lights], axis=0)
    y, x = np.nonzero(usable)
    camera, wanted = replace(camera, width=x.max() + 1, height=y.max() + 1), pixels[y, x].T / 255
    d_splats = relighter.splats._replace(features=relighter.features(lights[0], camera)).zeros_like()
    for step in range(CODE_STEPS):
        image = relighter.planes(replace(lights[0], values=codes.values[0]), camera)
        surface, d_image = unblended(image[:, y, x]), zeros(image.shape)
        d_surface = np.empty_like(surface)
        combine_backward(surface, np.sign(np.minimum(combine(surface), 1) - wanted), d_surface)
        d_image[:-2, y, x] = d_surface
        relighter.rasteriser.backward(d_image, d_splats)
        d_codes = relighter.networks.backward(d_splats.features, relighter.rasteriser.seen)[1]
        codes.update(0, d_codes, CODE_RATE * 0.1 ** (step / CODE_STEPS))
    return codes.values[0]
