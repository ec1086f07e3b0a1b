"""The lit links' GPU forms against the CPU's, which `test_lighting_maths` checks against the formula."""

from copy import deepcopy
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
import raycast_sun

pytest.importorskip("triton")

from gpu_scenes import assert_same_training, shaken

from fewsplat.kernels.device import using
from fewsplat.kernels.gpu import uploaded
from fewsplat.scene.lighting import shadows
from fewsplat.train.gpu.card import Card
from fewsplat.train.lighting.fit import prepare, train_lit
from fewsplat.train.lighting.outdoor import shapes
from fewsplat.train.lighting.seed import LitSeeder
from fewsplat.train.schedule import Schedule, decayed
from fewsplat.train.settings import TrainSettings
from fewsplat.train.view import View

INPUTS = *raycast_sun.exact(raycast_sun.views(2, 30, 22)), TrainSettings(lighting="outdoor", steps=2)


@cache
def seeded():
    """With some sky, some clutter, a passer-by, and a gradient for every value of the lights."""
    _, collection, model, trainer = prepare(*INPUTS)
    trainer.table = shaken(LitSeeder(collection, model).seed())
    trainer.table["clutter"][:, ::3], model.rate = 0.5, model.rates["lights"][0]
    model.parameters.values[:, :15] = np.random.default_rng(0).uniform(0.1, 0.4, (2, 15))
    model.parameters.values[:, 9:12] *= 0.02
    collection.skies[0][:4, 20:], collection.transient(1)[10:16, 5:9] = True, True
    views = [View.of(index, *pair) for index, pair in enumerate(zip(collection.photos, collection.priors, strict=True))]
    return trainer, views, Schedule(10, 2, 0).rates(0) | decayed(model.rates, 0)


def fresh():
    trainer = deepcopy(seeded()[0])
    for own in trainer.composition.parameters, trainer.poses.parameters:  # these are views of the state
        own.values, own._first, own._second, own._steps = own.state
    return trainer


@pytest.mark.parametrize("photo", [0, 1])
def test_composition_gives_the_cpus_picture_gradients_and_light(photo):
    cpu, twin, view, rate = fresh(), fresh(), seeded()[1][photo], seeded()[2]["lights"]
    image, noise = cpu.draw(view)[1], np.random.default_rng(0).random(3, np.float32)
    d_image = np.random.default_rng(1).normal(0, 1 / view.kept, image.shape).astype(np.float32)
    card, d_planes = Card(twin.table), uploaded(d_image)
    link, weight = twin.composition.gpu(card), uploaded(np.float32([1 / (3 * view.kept)]))
    arrays = {name: uploaded(array) for name, array in link.arrays(view).items()}
    order = SimpleNamespace(photo=uploaded(np.array([photo])), noise=uploaded(noise), colour_weight=weight)
    order.rates, order.arrays = {"lights": uploaded(np.float32([rate]))}, arrays

    expected = cpu.composition.forward(image, view, np.random.default_rng(0))
    np.testing.assert_allclose(link.forward(uploaded(image), order).cpu(), expected, atol=1e-5)
    cpu.composition.backward(view, d_image)
    link.backward(order, d_planes)
    card.write_back()
    np.testing.assert_allclose(d_planes.cpu(), d_image, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(twin.composition.parameters.state, cpu.composition.parameters.state, 1e-3, 1e-5)


def test_steps_match_the_cpus():
    assert_same_training(fresh, *seeded()[1:])


def test_shadow_maps_match_the_cpus(monkeypatch):
    monkeypatch.setattr(shadows, "SIZE", 24)
    table, sun, results = seeded()[0].table, raycast_sun.daylight(40, 30).direction, []
    for device in "cpu", "cuda":
        with using(device):
            results.append(shadows.Shadows(shapes(table), table.count)(sun, table["means"], table["normal"]))
    assert 0.1 < results[0][: table.count].mean() < 0.95
    assert np.abs(results[1] - results[0]).mean() < 2e-3


def test_the_baseline_says_that_it_stays_on_the_cpu(gpu, caplog):
    assert np.isfinite(train_lit(*INPUTS[:2], replace(INPUTS[2], lighting="unconstrained"))[1]).all()
    assert "on the CPU" in caplog.text
