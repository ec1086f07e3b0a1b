"""Which device a run computes on. Importing this loads neither torch nor Triton."""

import ctypes
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib.util import find_spec
from subprocess import CalledProcessError
from typing import TYPE_CHECKING

from fewsplat.runtime.errors import InputError

if TYPE_CHECKING:
    import torch

_NO_CARD = "an NVIDIA card, on Linux"
_chosen = ContextVar("device", default="cpu")


def interpreted() -> bool:
    """Whether Triton's interpreter stands in for a card. The GPU path then runs, slowly, on CPU tensors."""
    return os.environ.get("TRITON_INTERPRET") == "1"


@cache
def _lacking() -> str | None:
    """What the GPU path needs and this machine lacks."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")  # spares most machines the import of torch
    except OSError:
        return _NO_CARD
    if driver.cuInit(0):
        return _NO_CARD
    import torch

    if not torch.cuda.is_available() or not find_spec("triton"):
        return "a CUDA build of torch that suits the driver, and the Triton that it brings"
    if torch.cuda.get_device_capability() < (8, 0):
        return "a card of compute capability 8.0 or later"
    import triton

    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, OSError, CalledProcessError):
        return "a C compiler and Python's headers, for Triton's launcher"
    return None


def resolve(name: str) -> str:
    """The device that `--device name` gives."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device {name} is unknown; choose auto, cpu or cuda")
    if name == "cpu" or interpreted():
        return "cuda" if name == "cuda" else "cpu"
    if not (lacking := _lacking()):
        return "cuda"
    if name == "cuda":
        raise InputError(f"--device cuda needs {lacking}; use --device cpu")
    if lacking != _NO_CARD:
        logging.getLogger(__name__).info("Computing on the CPU. The GPU needs %s.", lacking)
    return "cpu"


def torch_device() -> "torch.device":
    """Where the GPU path keeps its tensors."""
    import torch

    return torch.device("cpu" if interpreted() else "cuda")


def current() -> str:
    """Which of "cpu" and "cuda" is in use."""
    return _chosen.get()


def network_device() -> "torch.device | str":
    """Where a torch network should run now."""
    return torch_device() if current() == "cuda" else "cpu"


@contextmanager
def using(name: str) -> Iterator[None]:
    """Compute on this device inside the block."""
    token = _chosen.set(resolve(name))
    try:
        yield
    except RuntimeError as error:
        # torch's allocator, the CUDA runtime and Triton's loader each have a class of their own for this.
        if current() == "cuda" and "out of memory" in str(error):
            raise InputError("The GPU ran out of memory; give a smaller --size, or use --device cpu") from error
        raise
    finally:
        _chosen.reset(token)
