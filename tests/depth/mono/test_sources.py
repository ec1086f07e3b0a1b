"""Opening networks. Depth Anything is stood in for by a tiny model of its architecture, MoGe-2 by a stub."""

import json
import math
import os
import pickle
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import raycast
import torch

from fewsplat.depth.mono.sources import DEFAULT_MODEL, open_source
from fewsplat.runtime.errors import InputError

PREPROCESSING = {
    "image_processor_type": "DPTImageProcessor",
    "size": {"height": 70, "width": 70},
    "keep_aspect_ratio": True,
    "ensure_multiple_of": 14,
    "resample": 3,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
}


@pytest.fixture(autouse=True)
def hub_cache(monkeypatch, tmp_path):
    from huggingface_hub import constants

    for name, value in ("HF_HUB_OFFLINE", "1"), ("HF_HUB_CACHE", str(tmp_path / "hub")):
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, name, value)
    return tmp_path / "hub"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    from transformers import DepthAnythingConfig, DepthAnythingForDepthEstimation, Dinov2Config

    torch.manual_seed(0)
    backbone = Dinov2Config(
        hidden_size=16, num_hidden_layers=4, num_attention_heads=2, patch_size=14, image_size=70,
        out_indices=[1, 2, 3, 4], reshape_hidden_states=False,
    )  # fmt: skip
    config = DepthAnythingConfig(
        backbone_config=backbone, reassemble_hidden_size=16, neck_hidden_sizes=[4, 4, 8, 8],
        fusion_hidden_size=8, head_hidden_size=4, initializer_range=0.2,
    )  # fmt: skip
    model, folder = DepthAnythingForDepthEstimation(config).eval(), tmp_path_factory.mktemp("tiny")
    model.head.conv3.weight.data.abs_()
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(PREPROCESSING))
    return model, folder


@pytest.fixture
def photo():
    return raycast.capture(raycast.views(1, 98, 70)).photos[0]


def edited(folder, target, **changes):
    shutil.copytree(folder, target)
    config = json.loads((target / "config.json").read_text())
    (target / "config.json").write_text(json.dumps(config | changes))
    return str(target)


def test_a_model_in_a_folder_sees_the_normalised_photo(tiny, photo):
    model, folder = tiny
    normalised = (photo.pixels / 255 - PREPROCESSING["image_mean"]) / PREPROCESSING["image_std"]
    with torch.no_grad():
        expected = model(torch.tensor(normalised).float().permute(2, 0, 1)[None]).predicted_depth[0].numpy()
    mono = open_source(str(folder))(photo)
    assert mono.kind == "disparity" and mono.values.dtype == np.float32 and expected.std() > 0
    np.testing.assert_allclose(mono.values, expected, atol=1e-2 * expected.std())


def test_a_metric_model_gives_depth_at_the_photos_size(tiny, tmp_path):
    source = open_source(edited(tiny[1], tmp_path / "metric", depth_estimation_type="metric"))
    mono = source(raycast.capture(raycast.views(1)).photos[0])
    assert mono.kind == "depth" and mono.values.shape == (150, 200)


def test_the_default_loads_from_the_hubs_cache_and_runs_once_a_picture(tiny, hub_cache, photo):
    home = hub_cache / f"models--{DEFAULT_MODEL.replace('/', '--')}"
    shutil.copytree(tiny[1], home / "snapshots" / ("a" * 40))
    (home / "refs").mkdir()
    (home / "refs/main").write_text("a" * 40)
    source = open_source(None)
    assert source(photo).kind == "disparity"
    assert source(photo) is source(photo)


def test_a_model_goes_to_a_worker_as_its_name(tiny, photo):
    source = open_source(str(tiny[1]))
    sent = pickle.dumps(source)
    assert len(sent) < 1000
    np.testing.assert_array_equal(pickle.loads(sent)(photo).values, source(photo).values)


def test_a_missing_default_costs_one_line_and_no_heavy_import():
    script = (
        "import sys; from fewsplat.depth.mono.sources import open_source;"
        "print(open_source(None), {'torch', 'transformers'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, env=os.environ)
    assert done.stdout == "None set()\n"
    assert done.stderr.count("\n") == 1 and DEFAULT_MODEL in done.stderr


def test_none_is_silent(caplog):
    assert open_source("none") is None and not caplog.records


@pytest.mark.parametrize("name", ["someone/some-model", "/no/such/folder", "Ruicheng/moge-2-vits-normal", " "])
def test_a_named_model_that_is_not_there_is_a_one_line_error(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "moge", None)
    with pytest.raises(InputError, match=r"\A--mono [^\n]+\Z"):
        open_source(name)


def test_pickled_weights_are_refused(tiny, tmp_path):
    name = edited(tiny[1], tmp_path / "old")
    (tmp_path / "old/model.safetensors").rename(tmp_path / "old/pytorch_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        open_source(name)


def test_a_models_own_code_is_never_run(tiny, tmp_path):
    classes = {"AutoConfig": "own.Config", "AutoModelForDepthEstimation": "own.Model"}
    name = edited(tiny[1], tmp_path / "custom", model_type="own", auto_map=classes)
    (tmp_path / "custom/own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(InputError):
        open_source(name)
    assert not (tmp_path / "ran").exists()


def test_weights_of_another_model_are_refused(tiny, tmp_path):
    name = edited(tiny[1], tmp_path / "other")
    from safetensors.torch import save_file

    save_file({"stranger": torch.zeros(1)}, tmp_path / "other/model.safetensors")
    with pytest.raises(InputError, match="do not fit"):
        open_source(name)


def test_moge_is_told_the_field_of_view_and_its_masked_pixels_are_unknown(monkeypatch, photo):
    points, asked = torch.rand(70, 98, 3), {}
    points[:10] = torch.inf

    def infer(image, fov_x, use_fp16):
        asked.update(image=image, fov_x=fov_x)
        return {"points": points, "normal": torch.ones(70, 98, 3)}

    model = SimpleNamespace(from_pretrained=lambda _: model, eval=lambda: model, to=lambda _: model, infer=infer)
    monkeypatch.setitem(sys.modules, "moge.model.v2", SimpleNamespace(MoGeModel=model))
    mono = open_source("Ruicheng/moge-2-vits-normal")(photo)
    assert asked["fov_x"] == pytest.approx(math.degrees(2 * math.atan(0.5 / 1.05)))
    np.testing.assert_allclose(asked["image"][1], photo.pixels[..., 1] / 255, rtol=1e-6)
    assert np.isnan(mono.values[:10]).all() and mono.normals.shape == (70, 98, 3)
    np.testing.assert_array_equal(mono.values[10:], points[10:, :, 2])


def test_a_dense_capture_does_not_ask_for_the_default_but_gets_a_named_model(tiny, photo, caplog):
    assert open_source(None, [photo] * 12) is None and not caplog.records
    assert open_source(None, [photo] * 11) is None and DEFAULT_MODEL in caplog.text
    assert open_source(str(tiny[1]), [photo] * 12)(photo).kind == "disparity"
