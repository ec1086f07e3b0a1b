"""The network's layers in torch: for training, for a GPU, and as the oracle of the kernels."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fewsplat.depth.completion import diffusion
from fewsplat.depth.completion.regression import solve, sums


class TorchLayers:
    """`model.Layers` for a batch. A layer that `tensors` lacks is drawn at random when it is first used."""

    xp: Any = torch

    def __init__(self, tensors: dict[str, Tensor], dtype: torch.dtype = torch.float32) -> None:
        self.tensors, self._dtype = tensors, dtype

    def conv(self, name: str, x: Tensor, channels: int, size: int = 3, relu: bool = True, gain: float = 1.0) -> Tensor:
        if f"{name}.weight" not in self.tensors:
            inputs = size * size * x.shape[-1]
            drawn = torch.randn(channels, inputs) * (gain * math.sqrt(2 / inputs))
            self.tensors[f"{name}.weight"] = drawn.to(x.device).requires_grad_()
            self.tensors[f"{name}.bias"] = torch.zeros(channels, device=x.device, requires_grad=True)
        weight, bias = (self.tensors[f"{name}.{part}"].to(self._dtype) for part in ("weight", "bias"))
        weight = weight.view(channels, size, size, -1).permute(0, 3, 1, 2)
        result = functional.conv2d(x.to(self._dtype).permute(0, 3, 1, 2), weight, bias, padding=size // 2)
        return (result.relu_() if relu else result).permute(0, 2, 3, 1)

    def planes(self, x: Tensor) -> Tensor:
        return x.float().reshape(-1, x.shape[-1]).T.contiguous().view(x.shape[-1], *x.shape[:-1])

    def regress(
        self, weight: Tensor, q: Tensor, sampled: Any, guides: Any, ridge: Any, links: Tensor, slope: float
    ) -> tuple[Tensor, ...]:
        planes = torch.stack(sums(weight, q, sampled.unbind()), dim=1)
        spread = _Diffuse.apply if planes.is_cpu and planes.requires_grad else diffuse
        return solve(spread(planes, links.swapaxes(0, 1)).unbind(1), guides.unbind(), ridge.unbind(), slope)

    def propagate(self, start: Tensor, affinities: Tensor, steps: int) -> Tensor:
        window, (height, width) = math.isqrt(len(affinities)), start.shape[1:]
        depth, shares = start, affinities.unbind()
        for _ in range(steps):
            framed = functional.pad(depth, (window // 2,) * 4, mode="replicate")
            depth = shares[len(shares) // 2] * start
            for tap, share in enumerate(shares):
                if tap != len(shares) // 2:
                    row, column = divmod(tap, window)
                    depth = torch.addcmul(depth, share, framed[:, row : row + height, column : column + width])
        return depth


def diffuse(planes: Tensor, links: Tensor) -> Tensor:
    """`diffusion.diffuse` for a batch, by parallel cyclic reduction: few and wide steps suit a GPU."""
    values = planes.double()
    for axis, share in diffusion.STEPS:
        link = share * links[:, axis, None].double()
        values = _solve_rows(values.mT, link.mT).mT if axis else _solve_rows(values, link)
    return values.to(planes.dtype)


def _solve_rows(values: Tensor, link: Tensor) -> Tensor:
    def moved(x: Tensor, by: int) -> Tensor:
        return functional.pad(x, (by, -by))

    before, after = moved(link, 1), moved(moved(link, 1), -1)
    own = 1 + before + after
    for level in range((values.shape[-1] - 1).bit_length()):
        gap = 1 << level
        left, right = before * moved(1 / own, gap), after * moved(1 / own, -gap)
        values = values + left * moved(values, gap) + right * moved(values, -gap)
        own = own - left * moved(after, gap) - right * moved(before, -gap)
        before, after = left * moved(before, gap), right * moved(after, -gap)
    return values / own


class _Diffuse(torch.autograd.Function):
    """The CPU kernels, with their own backward: training on a CPU would otherwise spend most of its time here."""

    @staticmethod
    def forward(context: Any, planes: Tensor, links: Tensor) -> Tensor:
        context.links, context.histories = links.detach().contiguous().numpy(), [[] for _ in planes]
        each = zip(planes.detach().numpy(), context.links, context.histories, strict=True)
        return torch.from_numpy(np.stack([diffusion.diffuse(*one) for one in each]))

    @staticmethod
    def backward(context: Any, d_result: Tensor) -> tuple[Tensor, ...]:
        each = zip(d_result.numpy(), context.links, context.histories, strict=True)
        gradients = zip(*(diffusion.diffuse_backward(*one) for one in each), strict=True)
        return tuple(torch.from_numpy(np.stack(part)) for part in gradients)
