"""The GPU kernels as one torch function. A small view's time is all the host's, so it makes few calls."""

from typing import Any

import torch
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from fewsplat.kernels.gpu import Constant, Pointer, gpu_kernel, programs, scalars, set_scalars
from fewsplat.kernels.vectors import apply, dot, scaled, transposed
from fewsplat.raster import inputs as at
from fewsplat.raster.gpu.layout import CHUNK, Column, chunk, column, set_fields, vector
from fewsplat.raster.gpu.rasteriser import Rasteriser
from fewsplat.raster.gpu.shade import Harmonics, add_pull, coefficients_of, passed
from fewsplat.raster.harmonics import DC, harmonics, sight
from fewsplat.raster.inputs import Request, Splats, slope_range


@gpu_kernel(warps=1)
def _pack(pose: Pointer, intrinsics: Pointer, numbers: tuple[float, ...], frustum: Pointer) -> None:
    """`Frustum.packed`, without a visit to the host."""
    m, k, (width, height, near, far, dilation) = scalars(pose, 12), scalars(intrinsics, 6), numbers
    shift, x, y = (m[3], m[7], m[11]), slope_range(width, k[2], k[0]), slope_range(height, k[5], k[4])
    centre = scaled(-1.0, apply(transposed((m[:3], m[4:7], m[8:11])), shift))
    lens = k[0], k[4], k[2], k[5], width, height, x[0], y[0], x[1], y[1], near, far, dilation
    set_scalars(frustum, m[:3] + m[4:7] + m[8:11] + shift + centre + lens)


@gpu_kernel()
def _shade_backward(
    means: Column,
    terms: Column,
    count: int,
    frustum: Pointer,
    seen: Pointer,
    d_colours: Column,
    d_means: Column,
    d_terms: Column,
    d_centre: Pointer,
    bands: Constant,
) -> None:
    i, exists = chunk(count)
    mark = tl.load(seen + i, exists, 0)
    given, seen_from = passed(d_colours, i, mark), sight(vector(means, i, mark > 0), scalars(frustum + at.CENTRE, 3))
    used = tl.abs(given[0]) + tl.abs(given[1]) + tl.abs(given[2]) != 0.0
    coefficients, basis = coefficients_of(terms, None, bands, i, used), harmonics(seen_from[0])
    found: Any = scaled(DC, given)
    d_basis: Any = ()
    for k in tl.static_range(15):
        if k < bands:
            found += scaled(basis[k], given)
            d_basis += (dot(given, coefficients[3 + 3 * k : 6 + 3 * k]),)
        else:
            d_basis += (0.0,)
    set_fields(d_terms[0] + i * d_terms[2], 3 + 3 * bands, exists, found, 16)  # by fours, it takes three times as long
    if bands > 0:
        add_pull(seen_from, d_basis, i, used, d_means, d_centre)


def _planes(image: Tensor) -> Tensor:
    """(1, H, W, C) as (C, pixels), in place if its strides allow."""
    return image.flatten(0, 2).T


class _Draw(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, request: Request, facts: Tensor, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        (pose, intrinsics, means, quats, scales, opacities, colours), shape = tensors, (request.height, request.width)
        frustum, rasteriser = pose.new_empty(at.PACKED), Rasteriser(activated=True)
        _pack(1, pose.contiguous(), intrinsics.contiguous(), tuple(map(float, request[:5])), frustum)
        if request.degree is None:
            features: Any = colours.T
        else:
            features = Harmonics(colours.contiguous()[:, 0].T, None, (request.degree + 1) ** 2 - 1)
        splats = Splats(means.T, quats.T, scales.T, opacities[None], features)
        rasteriser.place(splats, len(means), frustum, shape, facts=facts)
        image, alpha = pose.new_empty(1, *shape, rasteriser.channels + request.depth), pose.new_empty(1, *shape, 1)
        rasteriser.paint(_planes(image), alpha)
        context.parts = rasteriser, frustum, features
        if any(context.needs_input_grad):  # copies, so that the caller may change the picture in place
            context.save_for_backward(image.clone(), alpha.clone(), *tensors)
        context.set_materialize_grads(False)
        return image, alpha

    @staticmethod
    @once_differentiable
    def backward(context: Any, d_image: Tensor | None, d_alpha: Tensor | None) -> tuple[Tensor | None, ...]:
        (rasteriser, frustum, features), (image, alpha, pose, _, means, *_, colours) = (
            context.parts,
            context.saved_tensors,
        )
        d_pose, d_centre = (pose.new_zeros(4, 4), pose.new_zeros(3)) if context.needs_input_grad[2] else (None, None)
        upstream = _planes(torch.zeros_like(image) if d_image is None else d_image)
        d_alpha = None if d_alpha is None else d_alpha.contiguous()
        d = rasteriser.paint_backward(_planes(image), alpha, upstream, d_alpha, d_pose)
        if type(features) is Harmonics:
            new = colours.new_empty if colours.shape[1] == features.bands + 1 else colours.new_zeros
            d_colours, inputs = new(colours.shape), (column(means.T), column(features.base), len(means), frustum)
            outputs = rasteriser.seen, column(d.features), column(d.means), column(d_colours[:, 0].T), d_centre
            _shade_backward(programs(len(means), CHUNK), *inputs, *outputs, features.bands)
            if d_pose is not None and d_centre is not None:  # the centre is -R' t
                d_pose[:3, :3] -= pose[:3, 3:] * d_centre
                d_pose[:3, 3] -= (pose[:3, :3] * d_centre).sum(1)
        else:
            d_colours = d.features.T
        return None, None, d_pose, None, d.means.T, d.quats.T, d.scales.T, d.opacities[0], d_colours


def draw(request: Request, *tensors: Tensor) -> tuple[Tensor, ...]:
    """As `cpu.autograd.draw`."""
    means = tensors[2]
    facts = means.new_empty(1, len(means), 8, dtype=torch.float32)
    with torch.cuda.device_of(means):
        image, alpha = _Draw.apply(request, facts, *(tensor.to(means.device, torch.float32) for tensor in tensors))
    return image, alpha, facts[..., :6], facts.view(torch.int32)[..., 6:]
