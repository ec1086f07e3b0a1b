"""The CPU kernels as torch functions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.kernels.lanes import LANES
from fewsplat.kernels.memory import zeros
from fewsplat.kernels.threads import run
from fewsplat.raster.cpu import shade as kernels
from fewsplat.raster.cpu.rasteriser import Rasteriser, chunks
from fewsplat.raster.facts import LARGEST_RADIUS, described
from fewsplat.raster.footprint import HEAD
from fewsplat.raster.inputs import CENTRE, Frustum, Request, Splats, as_column
from fewsplat.raster.twin import centre_of


def _column(rows: Tensor) -> Array:
    return as_column(rows.detach().float().numpy())


def _rows(column: Array, like: Tensor) -> Tensor:
    return torch.from_numpy(column).T[: len(like)].reshape(like.shape).to(like.dtype)


class _Shade(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, means: Tensor, coefficients: Tensor, centre: Tensor) -> Tensor:
        view = np.concatenate([np.zeros(CENTRE), centre.detach()], dtype=np.float32)
        positions, both = _column(means), _column(coefficients)
        colours = zeros(positions.shape)
        context.inputs = positions, both[3:], coefficients.shape[1] - 1, len(means), view
        run(kernels.shade, chunks(len(means)), positions, positions[:0], both[:3], *context.inputs[1:], colours)
        context.colours = colours
        context.save_for_backward(means, coefficients)
        return _rows(colours, means).clone()

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_colours: Tensor) -> tuple[Tensor, ...]:
        (means, coefficients), colours = context.saved_tensors, context.colours
        jobs, capacity = chunks(len(means)), colours.shape[1]
        d_means, d_both, d_centre = (
            zeros(colours.shape),
            zeros((3 * coefficients.shape[1], capacity)),
            zeros((jobs, 3)),
        )
        outputs = d_means, d_both[:3], d_both[3:], d_centre
        everything = np.ones(capacity // LANES, np.int32)
        run(kernels.shade_backward, jobs, *context.inputs, everything, colours, _column(d_colours), *outputs)
        return _rows(d_means, means), _rows(d_both, coefficients), means.new_tensor(d_centre.sum(axis=0))


class _Rasterise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, frustum: Frustum, rasteriser: Rasteriser, pose: Tensor, *rows: Tensor) -> Tensor:
        context.splats, context.rasteriser = Splats(*map(_column, rows)), rasteriser
        image = rasteriser.forward(context.splats, len(rows[0]), frustum)
        context.shape = image.shape
        context.save_for_backward(pose, *rows)
        cropped = torch.from_numpy(image)[:, : frustum.camera.height, : frustum.camera.width]
        return cropped.to(rows[0].dtype, copy=True).permute(1, 2, 0)

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_cropped: Tensor) -> tuple[Tensor | None, ...]:
        pose, *rows = context.saved_tensors
        d_image, d_splats, d_pose = zeros(context.shape), context.splats.zeros_like(), torch.zeros_like(pose)
        torch.from_numpy(d_image)[:, : len(d_cropped), : d_cropped.shape[1]] = d_cropped.permute(2, 0, 1)
        d_pose[:3] = torch.from_numpy(context.rasteriser.backward(d_image, d_splats))
        return None, None, d_pose, *map(_rows, d_splats, rows)


def draw(request: Request, *tensors: Tensor) -> tuple[Tensor, ...]:
    """One view, from its pose and intrinsics, and the means, quaternions, scales, opacities and colours.

    It gives the (1, H, W, C) image and its (1, H, W, 1) alpha; then the (1, N, 6) facts and (1, N, 2) radii of
    `described`, which are zero for a Gaussian not seen.
    """
    (pose, intrinsics, means, *shape, features), rasteriser = tensors, Rasteriser(activated=True)
    (fx, _, cx), (_, fy, cy), _ = intrinsics.tolist()
    camera = Camera(request.width, request.height, fx, fy, cx, cy, pose.detach().double().numpy())
    if request.degree is not None:
        features = _Shade.apply(means, features[:, : (request.degree + 1) ** 2], centre_of(pose))
    frustum, channels = Frustum(camera, request.near, request.far, request.dilation), features.shape[1]
    image = _Rasterise.apply(frustum, rasteriser, pose, means, *shape, features)[None]

    seen = torch.from_numpy(rasteriser.seen[:, None] >> np.arange(LANES) & 1).view(1, -1, 1)[:, : len(means)] > 0
    fields = torch.from_numpy(rasteriser.records[: len(means)]).unbind(1)
    facts, radii = (torch.stack(part, 1).where(seen, 0) for part in described(fields[:HEAD], fields[HEAD + channels]))
    planes = image[..., : channels + request.depth].contiguous(), image[..., -1:].contiguous()
    return *planes, facts, radii.clamp(max=LARGEST_RADIUS).int()
