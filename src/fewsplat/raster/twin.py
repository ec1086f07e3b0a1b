"""The rasteriser in plain torch: every Gaussian against every pixel. It is the oracle for all kernels."""

import torch
from torch import Tensor

from fewsplat.raster.harmonics import DC, harmonics
from fewsplat.raster.inputs import Frustum
from fewsplat.raster.projection import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE, rotation


def centre_of(cam_from_world: Tensor) -> Tensor:
    return -cam_from_world[:3, :3].T @ cam_from_world[:3, 3]


def shade(means: Tensor, coefficients: Tensor, cam_from_world: Tensor) -> Tensor:
    """(N, 3) colours from (N, K, 3) harmonics."""
    x, y, z = torch.nn.functional.normalize(means - centre_of(cam_from_world), dim=1).T
    basis = torch.stack([torch.full_like(x, DC), *harmonics((x, y, z))], dim=1)
    return (0.5 + torch.einsum("nk,nkc->nc", basis[:, : coefficients.shape[1]], coefficients)).clamp(min=0)


def rasterise(
    means: Tensor,  # (N, 3)
    quats: Tensor,  # (N, 4)
    scales: Tensor,  # (N, 3), activated
    opacities: Tensor,  # (N,), activated
    features: Tensor,  # (N, C)
    cam_from_world: Tensor,  # (4, 4), in place of the frustum's own
    frustum: Frustum,
) -> Tensor:
    """(H, W, C + 2): the features, depth times alpha, and alpha."""
    camera = frustum.camera
    points = means @ cam_from_world[:3, :3].T + cam_from_world[:3, 3]
    order = points[:, 2].argsort(stable=True)
    order = order[(points[order, 2] > frustum.near) & (points[order, 2] < frustum.far)]
    z, slopes = points[order, 2:], points[order, :2] / points[order, 2:]
    focal = means.new_tensor([camera.fx, camera.fy])

    w, i, j, k = quats[order].T
    turns = torch.stack([torch.stack(line, dim=1) for line in rotation((w, i, j, k))], dim=1)
    limited = slopes.clamp(*map(means.new_tensor, frustum.slope_limits))
    identity = torch.eye(2, dtype=means.dtype, device=means.device)
    jacobian = torch.cat([identity.expand(len(z), 2, 2), -limited[..., None]], dim=2) * (focal / z)[..., None]
    axes = jacobian @ cam_from_world[:3, :3] @ (turns * scales[order, None])
    conics = torch.linalg.inv(axes @ axes.mT + frustum.dilation * identity)

    centres = slopes * focal + means.new_tensor([camera.cx, camera.cy])
    offsets = means.new_tensor(camera.pixel_centres())[:, :, None] - centres  # (H, W, N, 2)
    falloff = torch.exp(-0.5 * torch.einsum("hwni,nij,hwnj->hwn", offsets, conics, offsets))
    alpha = (opacities[order] * falloff).clamp(max=MAX_ALPHA)
    alpha = alpha * (alpha >= MIN_ALPHA)
    after = (1 - alpha).cumprod(dim=2)
    weights = alpha * after / (1 - alpha) * (after > MIN_TRANSMITTANCE)
    return weights @ torch.cat([features[order], z, torch.ones_like(z)], dim=1)
