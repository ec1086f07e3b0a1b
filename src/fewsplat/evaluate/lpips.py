"""LPIPS (Zhang et al., 2018), version 0.1, on VGG-16.

The authors' package is never imported, since it needs torchvision and unpickles. Only its channel weights are read.
"""

import hashlib
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Self

import numpy as np
import torch
from safetensors import safe_open
from torch.nn import functional

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

NETWORK = "timm/vgg16.tv_in1k"  # torchvision's ImageNet weights
STAGES = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)  # the numbers of its convolutions
SMALLEST = 2 ** (len(STAGES) - 1)
_MEAN, _SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The file is pinned by its hash, so each stage's little-endian floats are at a known (byte, count).
_SHA256 = "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868"
_PLACES = (6001, 64), (5481, 128), (6265, 256), (3425, 512), (1369, 512)


class Lpips:
    """`network` has VGG-16's `features.N.weight` and `.bias`, and `channels` a weight for each of a stage's."""

    def __init__(self, network: dict[str, torch.Tensor], channels: list[torch.Tensor]) -> None:
        self._network, self._channels = network, channels

    @classmethod
    def load(cls) -> Self:
        channels = _channel_weights()
        with safe_open(_network_file(), "pt") as file:
            names = (f"features.{n}.{part}" for stage in STAGES for n in stage for part in ("weight", "bias"))
            return cls({name: file.get_tensor(name) for name in names}, channels)

    def __call__(self, render: Array, photo: Array, mask: Array | None = None) -> float:
        """Of (H, W, 3) uint8 pictures. Masked pixels are black in both, and left out of the mean."""
        if min(photo.shape[:2]) < SMALLEST:
            raise InputError(f"--lpips needs pictures of {SMALLEST} px a side; fit with a larger --size")
        keep = np.ones(photo.shape[:2], bool) if mask is None else mask
        pair = (np.stack([render, photo]) * keep[..., None] / 255 - _MEAN) / _SPREAD
        x, total = torch.from_numpy(pair.astype(np.float32)).permute(0, 3, 1, 2), 0.0
        for stage, channels in zip(STAGES, self._channels, strict=True):
            x = functional.max_pool2d(x, 2) if stage[0] else x
            for n in stage:
                weight, bias = (self._network[f"features.{n}.{part}"] for part in ("weight", "bias"))
                x = functional.conv2d(x, weight, bias, padding=1).relu_()
            first, second = x / (x.norm(dim=1, keepdim=True) + 1e-10)
            distances = torch.tensordot(channels, (first - second).square_(), 1)
            shares = functional.adaptive_avg_pool2d(torch.tensor(keep[None], dtype=x.dtype), (x.size(2), x.size(3)))
            total += float((distances * shares).sum() / shares.sum())
        return total


def _channel_weights() -> list[torch.Tensor]:
    content, package = b"", find_spec("lpips")
    if package and package.origin:
        with suppress(OSError):
            content = (Path(package.origin).parent / "weights/v0.1/vgg.pth").read_bytes()
    if hashlib.sha256(content).hexdigest() != _SHA256:
        raise InputError("--lpips needs its authors' weights; run: pip install --no-deps lpips==0.1.4")
    return [torch.tensor(np.frombuffer(content, "<f4", count, start)) for start, count in _PLACES]


def _network_file() -> str:
    """The hub is asked only if its cache lacks the file."""
    from huggingface_hub import hf_hub_download

    with suppress(OSError):
        return hf_hub_download(NETWORK, "model.safetensors", local_files_only=True)
    try:
        return hf_hub_download(NETWORK, "model.safetensors")
    except Exception as error:  # the hub and its HTTP client share no base class
        raise InputError(
            f"--lpips cannot download {NETWORK} from the Hugging Face hub ({type(error).__name__}); "
            "run it once with a connection, or leave it out"
        ) from error
