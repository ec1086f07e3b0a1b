"""Files of every released format version still open, whole. Never regenerate what is in stored/.

They are tiny fits of the ray-cast scenes, each beside the picture that it gave from its second camera.
"""

from pathlib import Path

import numpy as np
import pytest
import raycast
from PIL import Image
from safetensors.numpy import load_file

from fewsplat import InputError, Scene
from fewsplat.depth.prior import DepthPrior
from fewsplat.evaluate.metrics import psnr
from fewsplat.runtime.tensors import write_tensors
from fewsplat.train.loop import train
from fewsplat.train.settings import TrainSettings

STORED = Path(__file__).parent / "stored/1"


@pytest.mark.parametrize("name", ["still", "moving", "lit"])
def test_a_stored_scene_looks_as_it_did_and_loses_nothing(tmp_path, name):
    scene = Scene.load(STORED / f"{name}.safetensors")
    shot = scene.shots[1]
    render = scene.render(shot.camera, scene.frames - 1, light=shot.stem if scene.lighting else None)
    assert psnr(render.pixels, np.asarray(Image.open(STORED / f"{name}.png"))) > 45
    scene.save(tmp_path / "again.safetensors")
    np.testing.assert_equal(load_file(tmp_path / "again.safetensors"), load_file(STORED / f"{name}.safetensors"))


def test_a_stored_checkpoint_resumes(tmp_path):
    views, checkpoint = raycast.views(2, 24, 18), tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes((STORED / checkpoint.name).read_bytes())
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, 2, np.uint8), v.normal) for v in views]
    losses = train(raycast.capture(views), priors, TrainSettings(steps=24, sh_degree=1), checkpoint)[1]
    assert losses[:20] == load_file(STORED / checkpoint.name)["losses"].tolist()
    assert len(losses) == 24 and max(losses[20:]) < min(losses[:2])


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    write_tensors(tmp_path / "scene.safetensors", 2, {}, {})
    with pytest.raises(InputError, match=r"version 2.*upgrade"):
        Scene.load(tmp_path)
