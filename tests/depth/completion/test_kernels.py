"""The kernels against direct solutions and their torch twins."""

import numpy as np
import pytest
import torch

from fewsplat.depth.completion import diffusion
from fewsplat.depth.completion.learn import twin
from fewsplat.depth.completion.propagation import propagate
from fewsplat.depth.completion.regression import regress


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_diffusion_solves_the_stated_systems(rng):
    planes, links = rng.random((16, 8, 24), "f4"), np.exp(rng.normal(1, 3, (2, 8, 24))).astype("f4")
    expected = planes.astype(float)
    for axis, share in diffusion.STEPS:
        values, lines = (expected.swapaxes(1, 2), links[1].T) if axis else (expected, links[0])
        for i, line in enumerate(lines):
            steps = np.diff(np.eye(len(line)), axis=0)
            system = np.eye(len(line)) + steps.T * (share * line[:-1]) @ steps
            values[:, i] = np.linalg.solve(system, values[:, i].T).T
    np.testing.assert_allclose(diffusion.diffuse(planes, links), expected, rtol=1e-4)


def test_diffusion_has_the_values_and_gradients_of_its_twin(rng):
    planes, upstream = rng.normal(size=(2, 16, 16, 24)).astype("f4")
    links, history = np.exp(rng.normal(1, 2, (2, 16, 24))).astype("f4"), []
    tensors = [torch.tensor(each[None], requires_grad=True) for each in (planes, links)]
    result = twin.diffuse(*tensors)
    result.backward(torch.tensor(upstream[None]))
    np.testing.assert_allclose(diffusion.diffuse(planes, links, history), result[0].detach(), atol=1e-5)
    for ours, tensor in zip(diffusion.diffuse_backward(upstream, links, history), tensors, strict=True):
        np.testing.assert_allclose(ours, tensor.grad[0], atol=1e-4)


def test_a_fit_extends_a_plane_beyond_its_points(rng):
    guides = np.stack([*np.indices((32, 32), "f4") / 16 - 1, np.zeros((32, 32), "f4")])
    q, weight = 1 + 0.3 * guides[0] - 0.2 * guides[1], np.zeros((32, 32), "f4")
    weight[8:24, 8:24] = rng.random((16, 16)) < 0.1
    fit = regress(weight, q, guides, guides, np.full_like(guides, 1e-5), np.full((2, 32, 32), 50, "f4"), 0)
    np.testing.assert_allclose(fit[0], q, atol=2e-3)


@pytest.mark.parametrize("window", [3, 7])
def test_propagation_matches_its_twin(rng, window):
    start, affinities = rng.random((9, 32), "f4"), rng.random((window**2, 9, 32), "f4")
    affinities /= affinities.sum(0)
    expected = twin.TorchLayers({}).propagate(torch.tensor(start[None]), torch.tensor(affinities[:, None]), 5)
    np.testing.assert_allclose(propagate(start, affinities, 5), expected[0], atol=1e-5)


def test_propagation_carries_a_value_one_tap_a_step(rng):
    start, from_the_left = rng.random((4, 16), "f4"), np.zeros((9, 4, 16), "f4")
    from_the_left[3] = 1
    np.testing.assert_array_equal(propagate(start, from_the_left, 3)[:, 3:], start[:, :-3])
