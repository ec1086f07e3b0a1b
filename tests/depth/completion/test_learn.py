import numpy as np
import pytest
import raycast
import torch

import fewsplat
from fewsplat.depth.completion.learn import examples, hard, loop, losses, sensors
from fewsplat.depth.completion.learn.layouts import BALL, BOX
from fewsplat.depth.completion.learn.tracing import FAR, Shapes, trace
from fewsplat.depth.completion.weights import SHIPPED, read_weights
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.progress import listener

QUICK = {"batch": 1, "device": "cpu"}


@pytest.fixture
def frames(tmp_path):
    views = raycast.views(2)
    folder = raycast.write(tmp_path / "frames", views, cameras=False)
    (folder / "depth").mkdir()
    for i, view in enumerate(views):
        np.save(folder / f"depth/{i}.npy", view.depth)
    return folder


def completed(weights):
    view = raycast.views()[0]
    sparse = sensors.points(np.random.default_rng(0), view.depth, 500)
    return fewsplat.complete_depth(view.pixels, sparse, weights=weights) / view.depth


def test_the_tracer_meets_a_ball_in_front_of_a_box():
    centres, halves = np.array([[0, 0, 4.0], [0, 0, 9]]), np.array([[1, 1, 1.0], [4, 4, 1]])
    shapes = Shapes(np.array([BALL, BOX], np.int32), centres, halves, np.stack([np.eye(3)] * 2))
    camera = Camera(32, 32, 20, 20, 16, 16)
    depth, index = trace(shapes, camera)
    on_ball = camera.unproject(camera.pixel_centres(), depth)[(index == 0) & (depth < FAR)]
    assert len(on_ball) == pytest.approx(np.pi * 400 / 15, rel=0.1)
    np.testing.assert_allclose(np.linalg.norm(on_ball - centres[0], axis=1), 1, atol=1e-4)
    assert depth[16, 24] == pytest.approx(8) and depth[0, 0] == FAR


def test_the_papers_losses_follow_their_formulas_on_known_pixels():
    truth = torch.tensor([[[1.0, 2, 0]]])
    assert losses.combined(torch.tensor([[[3.0, 2, 9]]]), truth) == pytest.approx((2 + 4) / 2)
    doubled = torch.tensor([[[2.0, 4, 9]]]).log()
    assert losses.scale_invariant(doubled, truth) == pytest.approx(0.15 * np.log(2) ** 2, rel=1e-4)


def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, monkeypatch):
    def interrupt(label, done, total):
        if (label, done) == ("Training", 2):
            raise KeyboardInterrupt

    whole, broken = tmp_path / "whole.safetensors", tmp_path / "broken.safetensors"
    fewsplat.train_completion("procedural", whole, steps=4, **QUICK)
    monkeypatch.setattr(loop, "_SAVE_EVERY_S", 0)
    token = listener.set(interrupt)
    with pytest.raises(KeyboardInterrupt):
        fewsplat.train_completion("procedural", broken, steps=4, **QUICK)
    listener.reset(token)
    with pytest.raises(fewsplat.InputError, match="other data or options"):
        fewsplat.train_completion("procedural", broken, steps=4, seed=1, **QUICK)
    assert len(fewsplat.train_completion("procedural", broken, steps=4, **QUICK)) == 2
    assert broken.read_bytes() == whole.read_bytes()
    assert sorted(tmp_path.iterdir()) == [broken, whole]


def test_the_hard_course_gives_examples_to_learn_from(monkeypatch):
    monkeypatch.setattr(examples, "_RECENT", 2)
    scenes = hard.hard(0)
    samples = [scenes(np.random.default_rng(number), number) for number in range(30)]
    assert any(sample.sparse is not None for sample in samples)
    for number in range(30):
        cells, truth = examples.example(scenes, 0, number)
        both = (cells.measured > 0) & (truth > 0)
        assert np.isfinite(truth).all() and np.median(truth[both] * cells.q[both]) == pytest.approx(1, abs=0.1)


def test_weights_trained_on_a_folder_load_in_complete(frames, tmp_path):
    path = tmp_path / "mine.safetensors"
    fewsplat.train_completion(frames, path, steps=2, start=SHIPPED, **QUICK)
    assert 0 < np.abs(completed(path) - completed(None)).mean() < 0.01


@pytest.mark.parametrize(
    ("model", "kind", "tuned"), [("prompt", "dinov2", True), ("prompt", "depth", False), ("paper", "depth", True)]
)
def test_only_a_foundations_biases_are_trained_and_stored(frames, tmp_path, model, kind, tuned):
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 56}
    config = transformers.Dinov2Config(**sizes, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    if kind == "dinov2":
        foundation = transformers.Dinov2Model(config)
    else:
        sizes = {"reassemble_hidden_size": 16, "neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
        foundation = transformers.DepthAnythingForDepthEstimation(
            transformers.DepthAnythingConfig(backbone_config=config, **sizes)
        )
    foundation.save_pretrained(tmp_path / "foundation")
    path, options = tmp_path / "mine.safetensors", {"model": model, "tune_biases": tuned}
    fewsplat.train_completion(frames, path, steps=1, foundation=str(tmp_path / "foundation"), **options, **QUICK)
    stored = {k[11:]: v for k, v in read_weights(path).tensors.items() if k.startswith("foundation.")}
    before = {k: v.detach().half().numpy() for k, v in foundation.named_parameters() if k.endswith("bias")}
    assert stored.keys() == before.keys()
    assert any((stored[k] != before[k]).any() for k in stored) == tuned
    assert np.median(completed(path)) == pytest.approx(1, abs=0.15)


def test_training_refuses_what_it_cannot_use(frames, tmp_path):
    with pytest.raises(fewsplat.InputError, match="holds no frames"):
        fewsplat.train_completion(frames / "images", tmp_path / "w")
    with pytest.raises(fewsplat.InputError, match="not a completion network"):
        fewsplat.train_completion(frames, frames / "depth/0.npy")
    with pytest.raises(fewsplat.InputError, match="--model compact"):
        fewsplat.train_completion(frames, tmp_path / "w", model="paper", start=SHIPPED)
