"""A dense capture, through the whole pipeline."""

import numpy as np
import raycast
from PIL import Image

import fewsplat
from fewsplat.evaluate.metrics import psnr
from fewsplat.scene.flight import flight


def test_a_dense_fit_ignores_masked_pixels_and_a_later_depth_run_is_not_given_its_coarse_depth(tmp_path):
    views = raycast.views(12, step=3.0)
    source = raycast.write(tmp_path / "in", views)
    spoilt = np.dstack([views[5].pixels, np.full((150, 200), 255, np.uint8)])
    spoilt[41:80, 61:110] = 255, 0, 255, 0
    Image.fromarray(spoilt).save(source / "images/5.png")

    scene = fewsplat.fit(source, tmp_path / "out", steps=60)
    assert psnr(scene.render(views[5].camera).pixels[41:80, 61:110], views[5].pixels[41:80, 61:110]) > 26
    assert fewsplat.estimate_depth(source, tmp_path / "out")["5"].depth.shape == (150, 200)


def test_a_flight_visits_shuffled_cameras_in_their_order_along_the_arc():
    angles = np.random.default_rng(0).permutation(np.linspace(-30, 30, 40))
    path = flight([raycast.arc_camera(angle) for angle in angles], 4.0)
    across = np.array([camera.centre[0] for camera in path])[: len(path) // 2]
    assert abs(np.sign(np.diff(across)).mean()) == 1 and np.ptp(across) > 3.8
    assert all(np.allclose(np.cross(*camera.rotation[:2]), camera.rotation[2]) for camera in path)
