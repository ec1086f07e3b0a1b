"""Pictures at other sizes than the fit's, and after edits."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import raycast

from fewsplat.depth.prior import VERIFIED, DepthPrior
from fewsplat.evaluate.metrics import psnr
from fewsplat.scene.scene import Scene
from fewsplat.train.loop import train
from fewsplat.train.settings import TrainSettings


@pytest.fixture(scope="module")
def scene():
    views = raycast.views(3)
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in views]
    return train(raycast.capture(views), priors, TrainSettings(steps=45))[0]


@pytest.mark.parametrize("ratio", [1.5, 2, 5])
def test_a_small_picture_is_no_worse_than_one_of_the_fits_size(scene, ratio):
    new = raycast.cast(raycast.arc_camera(4))
    size = round(new.camera.width / ratio), round(new.camera.height / ratio)
    pixels, depth = (cv2.resize(plane, size, interpolation=cv2.INTER_AREA) for plane in (new.pixels, new.depth))
    full, small = psnr(scene.render(new.camera).pixels, new.pixels), new.camera.resized(*size)
    render, swollen = scene.render(small), replace(scene, shots=()).render(small)
    assert psnr(render.pixels, pixels) > full > psnr(swollen.pixels, pixels)
    assert np.median(np.abs(render.depth / depth - 1)) < 0.005 and render.alpha.min() > 0.9


def test_the_smallest_photos_own_view_and_a_crop_are_drawn_as_in_training(scene):
    first = scene.shots[0]
    small = first.camera.resized(80, 60)
    mixed = replace(scene, shots=(*scene.shots, replace(first, camera=small)))
    for shown, camera in (mixed, small), (scene, replace(first.camera, width=40, height=30)):
        np.testing.assert_array_equal(shown.render(camera).colour, scene.renderer(camera).colour)


@pytest.mark.parametrize("kind", ["still", "moving", "lit"])
def test_arrays_that_are_edited_between_renders_are_drawn_as_they_are(kind):
    scene = Scene.load(Path(__file__).parent / f"stored/1/{kind}.safetensors")
    camera, means = scene.shots[0].camera, scene.gaussians.means
    before, kept = scene.render(camera).pixels, scene.at(0).renderer
    assert np.array_equal(scene.render(camera).pixels, before) and scene.at(0).renderer is kept
    means[:] = means[::-1].copy()  # the same values, so a plain sum would miss it
    after = scene.render(camera).pixels
    assert np.array_equal(after, replace(scene).render(camera).pixels) and not np.array_equal(after, before)
