"""`fewsplat.rasterization`: the rasteriser behind gsplat's arguments."""

from importlib import import_module
from typing import Any, Literal

import torch
from torch import Tensor

from fewsplat.geometry.camera import Camera
from fewsplat.kernels.device import current, interpreted
from fewsplat.raster.inputs import Frustum
from fewsplat.raster.projection import LOG2_MIN_ALPHA, TWO_LN2

RenderMode = Literal["RGB", "D", "ED", "RGB+D", "RGB+ED"]


def rasterization(
    means: Tensor,  # (N, 3)
    quats: Tensor,  # (N, 4) wxyz, any length
    scales: Tensor,  # (N, 3), not logs
    opacities: Tensor,  # (N,), 0 to 1
    colors: Tensor,  # (N, D) or (V, N, D); with sh_degree, (N, K, 3) or (V, N, K, 3)
    viewmats: Tensor,  # (V, 4, 4) world to camera
    Ks: Tensor,  # (V, 3, 3)
    width: int,
    height: int,
    *,
    near_plane: float = 0.01,
    far_plane: float = 1e10,
    eps2d: float = 0.3,
    sh_degree: int | None = None,
    backgrounds: Tensor | None = None,  # (V, D)
    render_mode: RenderMode = "RGB",
) -> tuple[Tensor, Tensor, dict[str, Any]]:
    """Draw N Gaussians from V cameras: (V, H, W, D) colours, (V, H, W, 1) alphas, and facts about each footprint.

    "D" appends depth times alpha, and "ED" expected depth. Gradients reach every tensor but `Ks`.
    A Gaussian with a value that is not finite is not drawn. It runs on the device that holds the tensors.
    """
    count, views = len(means), len(viewmats)
    if colors.dim() == (2 if sh_degree is None else 3):
        colors = colors.expand(views, *colors.shape)
    channels = colors.shape[-1]
    if sh_degree is not None:
        if sh_degree not in range(4) or colors.dim() != 4 or colors.shape[2] < (sh_degree + 1) ** 2:
            raise ValueError(f"sh_degree must be 0 to 3, and colors (N, K, 3) with K >= {(sh_degree + 1) ** 2}")
        colors = colors[:, :, : (sh_degree + 1) ** 2]
    _check("means", means, count, 3)
    _check("quats", quats, count, 4)
    _check("scales", scales, count, 3)
    _check("opacities", opacities, count)
    _check("colors", colors, views, count, *((channels,) if sh_degree is None else (colors.shape[2], 3)))
    _check("viewmats", viewmats, views, 4, 4)
    _check("Ks", Ks, views, 3, 3)
    if backgrounds is not None:
        _check("backgrounds", backgrounds, views, channels)
    if render_mode not in ("RGB", "D", "ED", "RGB+D", "RGB+ED"):
        raise ValueError(f"render_mode must be RGB, D, ED, RGB+D or RGB+ED, not {render_mode!r}")
    if min(width, height, views) < 1 or near_plane < 0:
        raise ValueError("width, height and the number of cameras must be positive, and near_plane not negative")

    if len({tensor.device for tensor in (means, quats, scales, opacities, colors, viewmats)}) > 1:
        raise ValueError("means, quats, scales, opacities, colors and viewmats must be on one device")
    if means.device.type not in ("cpu", "cuda"):
        raise ValueError(f"the tensors are on {means.device}; the rasteriser runs on the CPU and on CUDA")

    on_gpu = means.is_cuda or (interpreted() and current() == "cuda")
    kernels, drawn = import_module(f"fewsplat.raster.{'gpu' if on_gpu else 'cpu'}.autograd"), []
    for pose, k, features in zip(viewmats, Ks.tolist(), colors, strict=True):
        camera = Camera(width, height, k[0][0], k[1][1], k[0][2], k[1][2], pose.detach().double().cpu().numpy())
        if sh_degree is not None:
            features = kernels.shade(means, features, pose)
        frustum = Frustum(camera, near_plane, far_plane, eps2d)
        drawn.append(kernels.rasterise(means, quats, scales, opacities, features, pose, frustum))
    images, footprints = (torch.stack(part) if views > 1 else part[0][None] for part in zip(*drawn, strict=True))
    blended, depths, alphas = images.split([channels, 1, 1], dim=-1)
    if backgrounds is not None:
        blended = blended + (1 - alphas) * backgrounds[:, None, None]
    if render_mode.endswith("ED"):
        depths = depths / alphas.clamp(min=1e-10)
    parts = [blended if part == "RGB" else depths for part in render_mode.split("+")]
    meta = {"width": width, "height": height, "n_cameras": views, **_describe(footprints, opacities.detach())}
    return torch.cat(parts, dim=-1), alphas.contiguous(), meta


def _check(name: str, tensor: Tensor, *shape: int) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")


def _describe(footprints: Tensor, opacities: Tensor) -> dict[str, Tensor]:
    """gsplat's unpacked `meta`, without gradients."""
    ux, uy, vy, depths = footprints[..., 2:].unbind(-1)
    reach = (opacities.log2() - LOG2_MIN_ALPHA).sqrt() / vy
    radii = torch.stack([reach * torch.hypot(uy, vy) / ux, reach], dim=-1)
    return {
        "means2d": footprints[..., :2],
        "depths": depths,
        "conics": TWO_LN2 * torch.stack([ux * ux, ux * uy, uy * uy + vy * vy], dim=-1),
        "radii": torch.where(ux[..., None] > 0, radii.ceil().clamp(max=2**30), 0).int(),
    }
