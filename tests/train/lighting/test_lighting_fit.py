from dataclasses import replace

import numpy as np
import pytest
import raycast
import raycast_sun
from raycast_sun import exact

from fewsplat.depth.estimate import estimate_priors
from fewsplat.runtime.errors import InputError
from fewsplat.train import loop
from fewsplat.train.lighting import outdoor
from fewsplat.train.lighting.fit import train_lit
from fewsplat.train.settings import TrainSettings

OUTDOOR = TrainSettings(lighting="outdoor")


@pytest.fixture(scope="module")
def crowded():
    """From stereo, with passers-by in a third of the photos."""
    capture = raycast.capture(raycast_sun.views(people=True))
    return train_lit(capture, estimate_priors(capture), OUTDOOR)[0]


def test_the_split_is_the_true_one(crowded):
    scores = raycast_sun.score(crowded, raycast_sun.views())
    assert scores["reflectance_db"] > 25
    assert scores["shadow_iou"] > 0.8
    assert scores["sun_mean_degrees"] < 3.5
    assert scores["relit_db"] > 24


def test_passers_by_stay_out_of_the_scene(crowded):
    for empty, busy in list(zip(raycast_sun.views(), raycast_sun.views(people=True), strict=True))[1::3]:
        drawn = crowded.render(busy.camera, light=busy.name[:-4]).colour
        behind, person = (raycast_sun.psnr(drawn, v.pixels / 255, busy.people) for v in (empty, busy))
        assert behind > person + 7


def test_the_shadows_of_passers_by_stay_out_too(crowded):
    for empty, busy in list(zip(raycast_sun.views(), raycast_sun.views(people=True), strict=True))[1::3]:
        lit = crowded.render(busy.camera, light=busy.name[:-4], component="visibility").colour[..., 0]
        assert lit[busy.shadow & ~empty.shadow & ~busy.people].mean() > 0.8


def test_too_many_photos_times_gaussians_are_refused_before_training(monkeypatch):
    monkeypatch.setattr(outdoor, "MOST_PAIRS", 1000)
    with pytest.raises(InputError, match=r"3 photos times .* fewer photos"):
        train_lit(*exact(raycast_sun.views(3, 64, 48, people=True)), OUTDOOR, watch=pytest.fail)


def test_the_sky_is_a_background_and_no_surface(crowded):
    view = raycast_sun.views()[0]
    drawn, sky = crowded.render(view.camera), view.depth == 0
    assert np.mean(drawn.alpha[sky] > 0.5) < 0.15
    assert np.median(np.abs(drawn.colour - view.pixels / 255)[sky]) < 0.03


@pytest.mark.parametrize("one_light", [True, False])
def test_only_photos_that_share_one_light_are_told_so(one_light, caplog):
    train_lit(*exact(raycast_sun.views(4, 96, 72, one_light=one_light)), replace(OUTDOOR, steps=30))
    assert ("cannot be found" in caplog.text) == one_light


@pytest.mark.parametrize("model", ["outdoor", "unconstrained"])
def test_a_resumed_run_ends_as_an_unbroken_one(model, tmp_path, monkeypatch):
    inputs = *exact(raycast_sun.views(3, 64, 48, people=True)), TrainSettings(lighting=model, steps=24)
    whole, losses = train_lit(*inputs)
    assert np.mean(losses[-3:]) < np.mean(losses[:3])
    steps = iter(range(13))
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(StopIteration):
        train_lit(*inputs, tmp_path / "checkpoint", lambda _: next(steps))
    resumed = train_lit(*inputs, tmp_path / "checkpoint")[0]
    assert np.array_equal(resumed.gaussians.means, whole.gaussians.means)
    for name, array in whole.lighting.arrays().items():
        assert np.array_equal(resumed.lighting.arrays()[name], array), name
