import os
from dataclasses import replace
from functools import wraps
from pathlib import Path

import pytest

from fewsplat.kernels import device


@pytest.fixture(scope="session")
def data():
    """The folder of real data; tests that need it skip without it."""
    if not os.environ.get("FEWSPLAT_DATA"):
        pytest.skip("FEWSPLAT_DATA is not set")
    return Path(os.environ["FEWSPLAT_DATA"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def no_card_for_commands():
    """Processes that tests start compute on the CPU. This one has found its card by now."""
    import torch

    if torch.cuda.is_available():
        torch.cuda.init()
        os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture
def gpu():
    """The test computes on the GPU path: on a card if there is one, and otherwise under Triton's interpreter."""
    interpreter = pytest.importorskip("triton.runtime.interpreter").interpreter_builder
    interpreter.options = replace(interpreter.options, sanitize_overflow=False)  # slow, and reports only when debugging
    with device.using("cuda"):
        yield


@pytest.fixture(params=["cpu", "gpu"])
def back_end(request):
    """The test runs once for each."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


def pytest_configure():
    import torch

    if torch.cuda.is_available():
        # Only tests that ask for the card get it, since the others compare bytes, which its atomic sums change.
        resolve = device.resolve
        device.resolve = wraps(resolve)(lambda name: resolve("cpu" if name == "auto" else name))
    else:
        os.environ["TRITON_INTERPRET"] = "1"
    os.environ["HF_HUB_OFFLINE"] = "1"  # results must not depend on whether the default depth model is in reach
