"""Each fused kernel of the step against torch's autograd and optimiser."""

import numpy as np
import pytest
import torch

from fewsplat.capture.photo import Photo
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.memory import zeros
from fewsplat.train import adam
from fewsplat.train.depth_loss import SOFTNESS, depth_loss
from fewsplat.train.exposure import Exposure
from fewsplat.train.photometric import Photometric
from fewsplat.train.table import Table
from fewsplat.train.view import View


def sample(width, height, masked=False):
    """A photo, its prior, its view, and random planes padded as a render is."""
    random = np.random.default_rng(0)
    mask = random.random((height, width)) > 0.3 if masked else None
    photo = Photo("a", random.integers(0, 256, (height, width, 3), np.uint8), Camera(width, height, 1, 1, 0, 0), mask)
    depth, trust = random.uniform(1, 2, (height, width)), random.integers(0, 3, (height, width))
    prior = DepthPrior(np.float32(depth), trust, None)
    view = View.of(0, photo, prior)
    return photo, prior, view, random.uniform(0.1, 1, (5, *view.colour.shape)).astype(np.float32)


@pytest.mark.parametrize("size", [(64, 32), (45, 211), (17, 16)])
@pytest.mark.parametrize("masked", [False, True])
def test_l1_and_ssim_match_autograd(size, masked):
    photo, _, view, image = sample(*size, masked)
    d_image = zeros(image.shape)
    loss = Photometric()(image, view, d_image)

    planes = torch.tensor(image, dtype=torch.float64, requires_grad=True)
    keep = torch.tensor(photo.mask if masked else np.ones(size[::-1], bool))
    x, y = planes[:3, : size[1], : size[0]] * keep, torch.tensor(photo.pixels / 255).permute(2, 0, 1) * keep
    bell = torch.exp(-(torch.arange(-5, 6).double() ** 2) / 4.5)

    def blur(z):
        return torch.conv2d(z[:, None], (torch.outer(bell, bell) / bell.sum() ** 2)[None, None], padding=5)[:, 0]

    mx, my = blur(x), blur(y)
    ssim = (2 * mx * my + 0.01**2) * (2 * (blur(x * y) - mx * my) + 0.03**2)
    ssim = ssim / ((mx**2 + my**2 + 0.01**2) * (blur(x * x) - mx**2 + blur(y * y) - my**2 + 0.03**2))
    expected = (0.8 * (x - y).abs() + 0.2 * (1 - ssim))[:, keep].mean()
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(d_image, planes.grad, atol=1e-4 * planes.grad.abs().max())


def test_the_depth_loss_matches_autograd_on_verified_and_empty_pixels_only():
    _, prior, view, image = sample(45, 37)
    d_image, empty = zeros(image.shape), np.nonzero(prior.trust == 0)
    view.depth[empty] = -1e-4
    loss = depth_loss(image, view, 0.3, d_image)

    planes = torch.tensor(image, dtype=torch.float64, requires_grad=True)
    (blended, alpha), verified = planes[3:, :37, :45], torch.tensor(prior.trust == 2)
    errors = ((blended / alpha / torch.tensor(prior.depth) - 1) ** 2 + SOFTNESS**2).sqrt() - SOFTNESS
    expected = 0.3 * errors[verified & (alpha > 0.5)].sum() / verified.sum() + 1e-4 * alpha[empty].sum()
    expected.backward()
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    np.testing.assert_allclose(d_image, planes.grad, atol=1e-4 * planes.grad.abs().max())


def test_exposure_matches_autograd_and_keeps_the_mean_gain():
    *_, view, image = sample(40, 40)
    start = np.array([[0.2, -0.1, 0.3], [-0.2, 0.1, -0.3]])
    exposure, upstream = (Exposure(start, 0.01), np.random.default_rng(2).normal(size=image.shape).astype(np.float32))
    colour, d_image = exposure.forward(image, view, np.random.default_rng(1)), upstream.copy()
    exposure.backward(view, d_image)

    planes, log_gains = torch.tensor(image, requires_grad=True), torch.tensor(start[0], requires_grad=True)
    background = torch.tensor(np.random.default_rng(1).random(3, np.float32))
    expected = log_gains.exp()[:, None, None] * planes[:3] + background[:, None, None] * (1 - planes[4])
    expected.backward(torch.tensor(upstream[:3]))
    np.testing.assert_allclose(colour, expected.detach(), atol=1e-6)
    np.testing.assert_allclose(d_image[[0, 1, 2, 4]], planes.grad[[0, 1, 2, 4]], atol=1e-5)
    step = -0.005 * log_gains.grad.sign().numpy()
    np.testing.assert_allclose(exposure.parameters.values - start, [step, -step], atol=1e-6)


def test_each_gaussian_steps_as_under_its_own_adam():
    random, table = np.random.default_rng(0), Table()
    table.append({"means": random.normal(size=(20, 3)), "pace": random.uniform(0.5, 2, (20, 1))})
    twins = [torch.tensor(row.copy()) for row in table.rows("means")]
    rates = 0.1 * table.rows("pace")[:, 0]
    optimisers = [
        torch.optim.Adam([t], float(r), (adam.BETA1, adam.BETA2), 0) for t, r in zip(twins, rates, strict=True)
    ]
    for _ in range(12):
        gradient, seen = zeros((3, table.capacity)), random.random(32) < 0.6
        gradient[:] = random.normal(size=gradient.shape) * 1e-6
        adam.update_columns(
            table, {"means": gradient}, {"means": 0.1}, np.int32(seen.reshape(2, 16) @ (1 << np.arange(16)))
        )
        for index in np.flatnonzero(seen[:20]):
            twins[index].grad = torch.tensor(gradient[:, index])
            optimisers[index].step()
    np.testing.assert_allclose(table.rows("means"), torch.stack(twins), atol=2e-5)
