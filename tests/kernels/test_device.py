import inspect
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from fewsplat.kernels import device
from fewsplat.runtime.errors import InputError


def test_every_gpu_kernel_compiles_for_sm_80_and_sm_90():
    pytest.importorskip("triton")
    command = [sys.executable, Path(__file__).parents[1] / "gpu_build.py"]
    builds = {
        target: subprocess.Popen([*command, target], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        for target in ("80", "90")
    }
    for target, (build, output) in {t: (b, b.communicate()[0]) for t, b in builds.items()}.items():
        assert build.returncode == 0, output
        assert f"sm_{target} fewsplat.raster.gpu.blend.blend_backward" in output


@pytest.fixture
def machine(monkeypatch):
    """A machine with all that the GPU path needs, and a way to take one thing from it."""
    triton = pytest.importorskip("triton")
    has = {"driver": True, "card": True, "build": True, "capability": True, "compiler": True}

    def needing(part, error, value):
        def call(*_):
            if not has[part]:
                raise error
            return value

        return call

    driver = SimpleNamespace(cuInit=lambda _: 0 if has["card"] else 100)
    launcher = SimpleNamespace(get_current_target=needing("compiler", RuntimeError, None))
    monkeypatch.setenv("TRITON_INTERPRET", "0")
    monkeypatch.setattr(device, "ctypes", SimpleNamespace(CDLL=needing("driver", OSError, driver)))
    monkeypatch.setattr(device, "resolve", inspect.unwrap(device.resolve))
    monkeypatch.setattr(device, "_lacking", device._lacking.__wrapped__)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: has["build"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (8, 6) if has["capability"] else (7, 5))
    monkeypatch.setattr(triton.runtime, "driver", SimpleNamespace(active=launcher))
    return has


def test_auto_takes_a_card(machine):
    assert [device.resolve(name) for name in ("auto", "cpu", "cuda")] == ["cuda", "cpu", "cuda"]


@pytest.mark.parametrize(
    ("part", "words"),
    {"driver": "NVIDIA", "card": "NVIDIA", "build": "CUDA build", "capability": "8.0", "compiler": "compiler"}.items(),
)
def test_without_all_that_the_gpu_needs_auto_is_the_cpu_and_cuda_names_what_is_missing(machine, part, words):
    machine[part] = False
    assert device.resolve("auto") == "cpu"
    with pytest.raises(InputError, match=f"{words}.*--device cpu"):
        device.resolve("cuda")
