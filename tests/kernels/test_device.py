import os
import subprocess
import sys
from pathlib import Path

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


def test_auto_is_the_cpu_even_beside_a_card(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert device.resolve("auto") == "cpu"


def test_cuda_without_a_card_is_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setitem(os.environ, "TRITON_INTERPRET", "0")
    with pytest.raises(InputError, match="--device cpu"):
        device.resolve("cuda")
