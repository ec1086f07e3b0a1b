from dataclasses import replace

import numpy as np
import pytest
import raycast
import raycast_motion as moving
import skimage.data
import torch
from torch import nn

import fewsplat
from fewsplat.evaluate import lpips
from fewsplat.evaluate.lpips import Lpips

A = skimage.data.astronaut()[60:124, 190:270]


@pytest.fixture
def narrow():
    """VGG-16's layers with six channels each and random weights; those of the channels; and LPIPS of them."""
    torch.manual_seed(0)
    layers = []
    for depth in 2, 2, 3, 3, 3:
        for _ in range(depth):
            layers += nn.Conv2d(6 if layers else 3, 6, 3, padding=1), nn.ReLU()
            nn.init.kaiming_normal_(layers[-2].weight)
        layers.append(nn.MaxPool2d(2))
    network, channels = nn.Sequential(*layers), list(torch.rand(5, 6))
    return network, channels, Lpips(network.state_dict(prefix="features."), channels)


def test_the_distance_is_of_unit_features_before_each_pooling(narrow):
    network, channels, measure = narrow
    x = torch.tensor(np.stack([A, A[:, ::-1]])) / 127.5 - 1
    x = ((x - torch.tensor([-0.030, -0.088, -0.188])) / torch.tensor([0.458, 0.448, 0.450])).permute(0, 3, 1, 2)
    units = [nn.functional.normalize(network[:end](x).detach()) for end in (4, 9, 16, 23, 30)]
    expected = sum(w @ (a - b).square().mean(dim=(1, 2)) for w, (a, b) in zip(channels, units, strict=True))
    assert measure(A, A[:, ::-1]) == pytest.approx(float(expected), rel=1e-4)


def test_masked_pixels_neither_count_nor_dilute(narrow):
    a, b = np.tile(A, (1, 6, 1)), np.tile(A[::-1], (1, 6, 1))
    left = np.broadcast_to(np.arange(480) < 240, (64, 480))
    assert narrow[2](a, np.where(left[..., None], a, b), left) == 0
    assert narrow[2](a, b, left) == pytest.approx(narrow[2](a, b), rel=0.1)


def test_eval_adds_it_for_photos_and_for_recordings(narrow, tmp_path, monkeypatch):
    monkeypatch.setattr(Lpips, "load", lambda: narrow[2])
    views = [replace(moving.frame(name, 0, 64), name=f"{name}.png") for name in moving.ANGLES]
    photos = raycast.write(tmp_path / "photos", views)
    scene = fewsplat.fit(photos, views=moving.TRAINED, steps=0, mono="none")
    render = scene.render(moving.still("cam2", 64).camera).pixels
    each = [narrow[2](render, moving.frame("cam2", time, 64).pixels) for time in range(2)]
    assert fewsplat.eval(scene, photos, lpips=True)["lpips"] == pytest.approx(each[0], rel=0.01)
    clip = moving.write(tmp_path / "clip", 2, 64)
    assert fewsplat.eval(scene, clip, lpips=True)["lpips"] == pytest.approx(np.mean(each), rel=0.01)


def test_other_weights_than_the_authors_are_refused_with_the_remedy(tmp_path, monkeypatch):
    (tmp_path / "lpips/weights/v0.1").mkdir(parents=True)
    (tmp_path / "lpips/__init__.py").write_text("raise SystemExit")
    (tmp_path / "lpips/weights/v0.1/vgg.pth").write_bytes(bytes(7289))
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(fewsplat.InputError, match="pip install --no-deps lpips"):
        Lpips.load()


@pytest.mark.skipif(not lpips.find_spec("lpips"), reason="needs: pip install --no-deps lpips==0.1.4")
def test_the_real_weights_give_what_the_authors_code_does():
    assert Lpips.load()(A, A[:, ::-1]) == pytest.approx(0.347552, abs=1e-5)  # from lpips.LPIPS(net="vgg"), 0.1.4
