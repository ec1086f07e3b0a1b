"""Losses between (B, H, W) depth maps. The truth is 0 where unknown."""

import torch
from torch import Tensor


def _mean(values: Tensor, truth: Tensor) -> Tensor:
    return torch.where(truth > 0, values, 0).sum((1, 2)) / (truth > 0).sum((1, 2)).clamp(min=1)


def combined(depth: Tensor, truth: Tensor) -> Tensor:
    """DepthPrompting's L1 plus L2."""
    error = (depth - truth).abs()
    return _mean(error + error * error, truth).mean()


def scale_invariant(log_depth: Tensor, truth: Tensor, forgiven: float = 0.85) -> Tensor:
    """Eigen's loss; with `forgiven` at 1, a wrong scale costs nothing."""
    error = log_depth - truth.clamp(min=1e-6).log()
    return (_mean(error * error, truth) - forgiven * _mean(error, truth) ** 2).mean()


def relative(depth: Tensor, start: Tensor, truth: Tensor) -> Tensor:
    """Each picture's errors as a share of those at `start`, so that one with few points drowns no other."""
    now, before = (depth - truth).abs(), (start - truth).abs()
    squared = (_mean(now * now, truth) + 1e-4) / (_mean(before * before, truth) + 1e-4)
    return (0.7 * squared.sqrt() + 0.3 * (_mean(now, truth) + 4e-3) / (_mean(before, truth) + 4e-3)).mean()
