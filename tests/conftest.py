import os
from dataclasses import replace
from pathlib import Path

import pytest

from fewsplat.kernels.device import using


@pytest.fixture(scope="session")
def data():
    """The folder of real data; tests that need it skip without it."""
    if not os.environ.get("FEWSPLAT_DATA"):
        pytest.skip("FEWSPLAT_DATA is not set")
    return Path(os.environ["FEWSPLAT_DATA"]).resolve()


@pytest.fixture
def gpu():
    """The test computes on the GPU path: on a card if there is one, and otherwise under Triton's interpreter."""
    interpreter = pytest.importorskip("triton.runtime.interpreter").interpreter_builder
    interpreter.options = replace(interpreter.options, sanitize_overflow=False)  # slow, and reports only when debugging
    with using("cuda"):
        yield


@pytest.fixture(params=["cpu", "gpu"])
def back_end(request):
    """The test runs once for each."""
    if request.param == "gpu":
        request.getfixturevalue("gpu")
    return request.param


def pytest_configure():
    import torch

    if not torch.cuda.is_available():
        os.environ["TRITON_INTERPRET"] = "1"
    os.environ["HF_HUB_OFFLINE"] = "1"  # results must not depend on whether the default depth model is in reach
