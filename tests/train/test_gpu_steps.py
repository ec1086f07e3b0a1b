"""The GPU's training step against the CPU's, whose kernels `test_losses` checks against autograd."""

import numpy as np
import pytest
import torch

pytest.importorskip("triton")

from gpu_scenes import assert_same_training, moving_run, shaken, small_capture, stepped

from fewsplat.kernels.device import using
from fewsplat.train.colour import PlainColour
from fewsplat.train.exposure import Exposure
from fewsplat.train.gpu import steps
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule
from fewsplat.train.seed import Seeder
from fewsplat.train.step import Trainer
from fewsplat.train.view import View

CAPTURE, PRIORS = small_capture()
VIEWS = [View.of(index, *pair) for index, pair in enumerate(zip(CAPTURE.photos, PRIORS, strict=True))]
VIEWS[1].depth[3:8, 5:12] = -1e-3  # its masked part is to be empty
RATES = Schedule(10, 2, 0).rates(0)


def trainer():
    gains = np.array([[0.1, 0.0, -0.1], [-0.1, 0.0, 0.1]])
    table, cameras = Seeder(CAPTURE.photos, PRIORS, gains).seed(), [photo.camera for photo in CAPTURE.photos]
    table.column("rest", 9)[:] = np.random.default_rng(0).normal(0, 0.1, (9, table.capacity))
    shaken(table)
    return Trainer(table, PlainColour(1), Exposure(gains, 0.01), Poses(cameras), 0)


def test_steps_match_the_cpus():
    assert_same_training(trainer, [*VIEWS, VIEWS[0]], RATES)


def test_steps_with_motion_match_the_cpus():
    assert_same_training(*moving_run())


def test_a_view_that_needs_more_room_than_was_kept_is_drawn_again_in_full(monkeypatch):
    expected, launches, launch = stepped("cuda", trainer(), VIEWS, RATES), [], steps.GpuSteps._launch

    def cramped(self, step, numbers):
        launch(self, step, numbers)
        launches.append(step)
        if len(launches) == 1:
            self._room //= 4

    monkeypatch.setattr(steps.GpuSteps, "_launch", cramped)
    result = stepped("cuda", trainer(), VIEWS, RATES)
    assert len(launches) == 4
    np.testing.assert_allclose(result.losses, expected.losses, rtol=1e-3)
    np.testing.assert_array_equal(result.table["adam.weights"], expected.table["adam.weights"])
    np.testing.assert_array_equal(result.poses.parameters.state[3], 1)


def test_running_out_of_memory_names_the_size_and_keeps_the_checkpoint(tmp_path, monkeypatch):
    from fewsplat.runtime.errors import InputError
    from fewsplat.train import loop
    from fewsplat.train.checkpoint import resume
    from fewsplat.train.settings import TrainSettings

    def full_at_the_third(self, step, numbers, taken=[]):  # noqa: B006
        if len(taken) == 2:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        taken.append(launch(self, step, numbers))

    launch, path = steps.GpuSteps._launch, tmp_path / "checkpoint.safetensors"
    monkeypatch.setattr(steps.GpuSteps, "_launch", full_at_the_third)
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    with pytest.raises(InputError, match="--size") as raised, using("cuda"):
        loop.train(CAPTURE, PRIORS, TrainSettings(steps=5), path)
    assert "\n" not in str(raised.value)
    assert resume(path, resumed := trainer()) and len(resumed.losses) == 2 and np.isfinite(resumed.losses).all()
