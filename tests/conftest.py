import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real data; tests that need it skip without it."""
    if not os.environ.get("FEWSPLAT_DATA"):
        pytest.skip("FEWSPLAT_DATA is not set")
    return Path(os.environ["FEWSPLAT_DATA"]).resolve()


def pytest_configure():
    os.environ["HF_HUB_OFFLINE"] = "1"  # results must not depend on whether the default depth model is in reach
