"""The slicing kernels against autograd, and against the stored model."""

import numpy as np
import pytest
import raycast
import torch

from fewsplat.capture.photo import Photo
from fewsplat.raster.inputs import Frustum, Splats, as_column
from fewsplat.scene.motion import LEAST_PRESENCE, Block
from fewsplat.train.colour import gaussians
from fewsplat.train.motion.slicing import Moving
from fewsplat.train.table import Table
from fewsplat.train.view import View

COUNT, TIME = 200, 2.5
CAMERA = raycast.arc_camera(0, 64, 48)


def sliced(wall=np.inf):
    rng, table = np.random.default_rng(0), Table()
    widths = {"means": 3, "quats": 4, "scales": 3, "opacities": 1, "base": 3, "velocities": 3}
    table.append(
        {name: 0.5 * rng.standard_normal((COUNT, width)) for name, width in widths.items()}
        | {
            name: rng.uniform(*span, (COUNT, 1))
            for name, span in {"times": (0, 8), "durations": (0, 1), "pixel": (0.01, 0.1)}.items()
        }
    )
    moving = Moving([np.full((48, 64), wall, np.float32)])
    view = View.of(0, Photo("a", np.zeros((48, 64, 3), np.uint8), CAMERA), time=TIME)
    splats = moving.forward(table, view, Frustum(CAMERA))
    return table, moving, splats, splats.opacities[0, :COUNT] > -30


def test_values_and_gradients_are_those_of_autograd():
    table, moving, splats, shown = sliced()
    names = "means", "opacities", "velocities", "times", "durations", "pixel"
    mean, logit, velocity, time, duration, pixel = leaves = [
        torch.tensor(table.rows(name), dtype=torch.float64, requires_grad=True) for name in names
    ]
    presence = torch.exp(-(((TIME - time) / duration.exp()) ** 4))
    assert np.array_equal(shown, presence[:, 0].detach() > LEAST_PRESENCE) and 40 < shown.sum() < 160
    expected = (mean + velocity * pixel * (TIME - time))[shown], (logit.sigmoid() * presence)[shown].logit()
    rng = np.random.default_rng(1)
    upstream = Splats(*(as_column(rng.standard_normal((COUNT, len(c))), table.capacity) for c in splats))
    loss = 0
    for value, found, d in zip(expected, splats[::3], upstream[::3], strict=True):
        assert found[:, :COUNT].T[shown] == pytest.approx(value.detach().numpy(), abs=1e-4)
        loss = loss + (value * torch.tensor(d[:, :COUNT].T[shown])).sum()
    loss.backward()
    gradients, _ = moving.backward(table, upstream, np.ones(table.capacity // 16, np.int32))
    for name, leaf in zip(names[:5], leaves, strict=False):
        assert gradients[name][:, :COUNT].T[shown] == pytest.approx(leaf.grad.numpy()[shown], rel=1e-3, abs=1e-4)


def test_a_stored_block_gives_the_gaussians_that_were_trained():
    table, _, splats, shown = sliced()
    when = (table.rows(name)[:, 0] for name in ("times", "durations"))
    stored = Block(range(8), gaussians(table), table.rows("velocities") * table.rows("pixel"), *when).at(TIME)
    assert stored.means == pytest.approx(splats.means[:, :COUNT].T[shown], abs=1e-5)
    assert stored.opacity_logits == pytest.approx(splats.opacities[0, :COUNT][shown], abs=1e-4)


def test_the_background_hides_what_is_behind_it():
    _, _, splats, active = sliced()
    in_front = CAMERA.project(splats.means[:, :COUNT].T)[1] < 4
    assert np.array_equal(sliced(wall=4)[3], active & in_front) and (active & ~in_front).sum() > 10
