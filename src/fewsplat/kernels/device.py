"""Which device a run computes on. Importing this loads neither torch nor Triton."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fewsplat.runtime.errors import InputError

if TYPE_CHECKING:
    import torch

_chosen = ContextVar("device", default="cpu")


def interpreted() -> bool:
    """Whether Triton's interpreter stands in for a card. The GPU path then runs, slowly, on CPU tensors."""
    return os.environ.get("TRITON_INTERPRET") == "1"


def resolve(name: str) -> str:
    """The device that `--device name` gives. "auto" is the CPU until the GPU path has been checked on a card."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"--device {name} is unknown; choose auto, cpu or cuda")
    if name != "cuda":
        return "cpu"
    import torch

    if not (interpreted() or torch.cuda.is_available()):
        raise InputError("--device cuda needs an NVIDIA card and a CUDA build of torch; use --device cpu")
    if not find_spec("triton"):
        raise InputError("--device cuda needs Triton, which torch's CUDA builds for Linux bring; use --device cpu")
    return name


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
