"""The GPU kernels as torch functions, with the twin's arguments."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fewsplat.kernels.gpu import programs
from fewsplat.raster.footprint import HEAD, LOG2_OPACITY
from fewsplat.raster.gpu import shade as kernels
from fewsplat.raster.gpu.layout import CHUNK, column
from fewsplat.raster.gpu.rasteriser import Rasteriser
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.raster.twin import centre_of


def _columns(rows: Tensor) -> Tensor:
    """(N, ...) values as (width, N), without copying."""
    return rows[None] if rows.dim() == 1 else rows.flatten(1).T


def _like(rows: Tensor) -> Tensor:
    return torch.empty_like(rows, memory_format=torch.contiguous_format)


class _Shade(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, means: Tensor, coefficients: Tensor, centre: Tensor) -> Tensor:
        both, colours = _columns(coefficients), _like(means)
        inputs = column(means.T), column(both[:3]), column(both[3:]), len(both) // 3 - 1, len(means), centre
        kernels.shade(programs(len(means), CHUNK), *inputs, column(colours.T))
        context.save_for_backward(means, coefficients, centre, colours)
        return colours

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_colours: Tensor) -> tuple[Tensor, ...]:
        means, coefficients, centre, colours = context.saved_tensors
        d_means, d_coefficients, d_centre = torch.zeros_like(means), _like(coefficients), torch.zeros_like(centre)
        rest, d_both = _columns(coefficients)[3:], _columns(d_coefficients)
        inputs = column(means.T), column(rest), len(rest) // 3, len(means), centre
        more = map(column, (colours.T, d_colours.T, d_means.T, d_both[:3], d_both[3:]))
        kernels.shade_backward(programs(len(means), CHUNK), *inputs, *more, d_centre)
        return d_means, d_coefficients, d_centre


class _Rasterise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frustum: Frustum, rasteriser: Rasteriser, pose: Tensor, *rows: Tensor) -> Tensor:
        packed, shape = pose.new_tensor(frustum.packed), (frustum.camera.height, frustum.camera.width)
        image = rasteriser.forward(Splats(*map(_columns, rows)), len(rows[0]), packed, shape)
        context.rasteriser = rasteriser
        context.save_for_backward(*rows)
        return image.permute(1, 2, 0).contiguous()

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_image: Tensor) -> tuple[Tensor | None, ...]:
        d_rows, wants_pose = list(map(_like, context.saved_tensors)), context.needs_input_grad[2]
        d_pose = context.rasteriser.backward(d_image.permute(2, 0, 1), Splats(*map(_columns, d_rows)), wants_pose)
        return None, None, torch.nn.functional.pad(d_pose, (0, 0, 0, 1)) if wants_pose else None, *d_rows


def shade(means: Tensor, coefficients: Tensor, cam_from_world: Tensor) -> Tensor:
    with torch.cuda.device_of(means):
        return _Shade.apply(means.float(), coefficients.float(), centre_of(cam_from_world).float())


def rasterise(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    features: Tensor,
    cam_from_world: Tensor,
    frustum: Frustum,
) -> tuple[Tensor, Tensor]:
    """As `cpu.autograd.rasterise`."""
    rasteriser = Rasteriser(activated=True)
    inputs = (tensor.float() for tensor in (cam_from_world, means, quats, scales, opacities, features))
    with torch.cuda.device_of(means):
        image = _Rasterise.apply(frustum, rasteriser, *inputs)
    parts = rasteriser.records[:, :LOG2_OPACITY], rasteriser.records[:, HEAD + features.shape[1], None]
    return image.to(means.dtype), torch.where(rasteriser.seen[:, None] > 0, torch.cat(parts, dim=1), 0)
