import numpy as np
import pytest
import raycast_sun
from raycast import arc_camera

from fewsplat.kernels.memory import zeros
from fewsplat.scene.lighting import networks, shading
from fewsplat.scene.lighting.sky import Compass


def composed(surface, light):
    """The model of docs/lighting.md, in float64."""
    sun, sky, lean, black, tint, direction = light.reshape(6, 3, 1)
    normal, (openness, clutter, visibility) = surface[3:6] / np.linalg.norm(surface[3:6], axis=0), surface[6:]
    lit = visibility * sun * np.maximum((normal * direction).sum(0), 0) + openness * sky * (1 + (normal * lean).sum(0))
    return raycast_sun.srgb(lit * (1 + clutter * tint) * raycast_sun.linear(surface[:3])) + black


def slope(function, at, along):
    return (function(at + 1e-6 * along) - function(at - 1e-6 * along)) / 2e-6


def test_shading_and_its_gradients_follow_the_formula():
    rng, surface = np.random.default_rng(0), zeros((9, 8192 + 48))
    surface[:] = rng.uniform(0.02, 0.8, surface.shape)
    surface[3:6] = rng.normal(size=(3, surface.shape[1]))
    surface[3:6] /= np.linalg.norm(surface[3:6], axis=0) * rng.uniform(1, 1.5, surface.shape[1])
    light = np.array([0.6, 0.5, 0.4, 0.2, 0.3, 0.4, 0.1, -0.3, 0.2, 0.01, -0.01, 0, 0.2, -0.3, 0.1, 0.6, -0.8, 0])
    exact = surface.astype(float)
    assert shading.shade(surface, light) == pytest.approx(composed(exact, light), abs=5e-4)

    d_colour, d_surface = rng.random((3, surface.shape[1]), np.float32), zeros(surface.shape)
    d_light = shading.shade_backward(surface, light, d_colour, d_surface)
    by_light = [slope(lambda x: np.sum(d_colour * composed(exact, x)), light, axis) for axis in np.eye(18)[:15]]
    assert d_light[:15] == pytest.approx(by_light, rel=5e-3)
    for channel in (0, 1, 2, 3, 4, 5, 6, 8):
        wanted = slope(lambda x: np.sum(d_colour * composed(x, light), 0), exact, np.eye(9)[channel, :, None])
        assert d_surface[channel] == pytest.approx(wanted, rel=0.01, abs=2e-3)


def test_networks_skip_gaussians_outside_the_frustum_and_have_true_gradients():
    rng, camera, model = np.random.default_rng(0), arc_camera(0), networks.Networks()
    means = rng.uniform(-0.5, 0.5, (3, 64)).astype(np.float32)
    means[2, :8], means[0, 8:16] = -9, 30
    inputs = [rng.normal(0, 0.15, (4, networks.WEIGHTS)), rng.normal(size=64), rng.normal(size=(64, 64))]
    upstream = rng.normal(size=(3, 64)).astype(np.float32)

    def loss(weights, codes, features):
        outputs = model.forward(weights, codes, features.astype(np.float32), means, camera)
        return np.sum(upstream * networks.combine(outputs), dtype=float), outputs

    outputs, d_outputs = loss(*inputs)[1], zeros((12, 64))
    assert not outputs[:, :16].any()
    assert outputs[:, 16:].all()
    networks.combine_backward(outputs, upstream, d_outputs)
    for k, gradient in enumerate(model.backward(d_outputs, np.ones(4, np.int32))):
        step = 2e-3 * gradient / np.linalg.norm(gradient)
        up, down = (loss(*inputs[:k], inputs[k] + s, *inputs[k + 1 :])[0] for s in (step, -step))
        assert (up - down) / 2 == pytest.approx(np.sum(gradient * step), rel=0.02)


def test_azimuth_turns_right_from_the_first_photo_and_elevation_rises():
    compass = Compass.of([arc_camera(degrees) for degrees in (0, -40, 40, -70, 70)])
    assert compass.direction(0, 0) == pytest.approx([0, 0, 1], abs=0.05)
    assert compass.direction(90, 0) == pytest.approx([1, 0, 0], abs=0.05)
    assert compass.direction(0, 90) == pytest.approx([0, -1, 0], abs=0.05)
    assert compass.angles(compass.direction(-130, 25)) == pytest.approx((-130, 25))
