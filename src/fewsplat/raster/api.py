"""`fewsplat.rasterization`: the rasteriser behind gsplat's arguments."""

from importlib import import_module
from typing import Any, Literal

import torch
from torch import Tensor

from fewsplat.kernels.device import current, interpreted
from fewsplat.raster.inputs import Request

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
    count, views, channels = len(means), len(viewmats), colors.shape[-1]
    colour = (channels,) if sh_degree is None else (colors.shape[-2], 3)
    if sh_degree is not None and (sh_degree not in range(4) or colors.dim() < 3 or colour[0] < (sh_degree + 1) ** 2):
        raise ValueError(f"sh_degree must be 0 to 3, and colors (N, K, 3) with K >= {(sh_degree + 1) ** 2}")
    shared = colors.dim() == 1 + len(colour)
    _check("means", means, count, 3)
    _check("quats", quats, count, 4)
    _check("scales", scales, count, 3)
    _check("opacities", opacities, count)
    _check("colors", colors, *(() if shared else (views,)), count, *colour)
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
    draw = import_module(f"fewsplat.raster.{'gpu' if on_gpu else 'cpu'}.autograd").draw
    request = Request(width, height, near_plane, far_plane, eps2d, sh_degree, depth=render_mode != "RGB")
    each = zip(viewmats, Ks, [colors] * views if shared else colors, strict=True)
    drawn = (draw(request, pose, k, means, quats, scales, opacities, features) for pose, k, features in each)
    image, alphas, facts, radii = (torch.cat(part) if views > 1 else part[0] for part in zip(*drawn, strict=True))
    image, alphas = image.to(means.dtype), alphas.to(means.dtype)
    if backgrounds is not None:
        image = image + (1 - alphas) * torch.nn.functional.pad(backgrounds, (0, int(request.depth)))[:, None, None]
    if render_mode.endswith("ED"):
        image = torch.cat([image[..., :-1], image[..., -1:] / alphas.clamp(min=1e-10)], dim=-1)
    meta = {"width": width, "height": height, "n_cameras": views, "radii": radii}
    meta |= {"means2d": facts[..., :2], "depths": facts[..., 2], "conics": facts[..., 3:]}
    return image if "RGB" in render_mode else image[..., -1:].contiguous(), alphas, meta


def _check(name: str, tensor: Tensor, *shape: int) -> None:
    if tensor.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {tuple(tensor.shape)}")
