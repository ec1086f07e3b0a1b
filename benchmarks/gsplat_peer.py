"""The peer on the GPU: gsplat's rasteriser and training step, in each of its fast configurations."""

import subprocess
import sys
from functools import partial
from importlib.util import find_spec

import torch

from fewsplat.train.photometric import RADIUS, WINDOW, similarity

FUSED_SSIM = find_spec("fused_ssim") is not None


def compiling():
    """gsplat builds its extension on first use, which takes minutes: let it start while scenes are prepared."""
    return subprocess.Popen([sys.executable, "-c", "from gsplat.cuda._backend import _C; assert _C"])


def rasterisers():
    import gsplat

    return [partial(gsplat.rasterization, packed=packed) for packed in (False, True)]


def _ssim(window, x, y):
    if FUSED_SSIM:
        from fused_ssim import fused_ssim

        return fused_ssim(x[None], y[None])
    maps = torch.stack([x, y, x * x + y * y, x * y]).flatten(0, 1)[:, None]
    maps = torch.conv2d(maps, window[None, None, None], padding=(0, RADIUS))
    maps = torch.conv2d(maps, window[None, None, :, None], padding=(RADIUS, 0))
    return similarity(*maps.reshape(4, *x.shape))[0].mean()


def steps(scene, photos, with_ssim):
    """For each configuration, a function that takes one step on view `i`, as gsplat's own trainer does."""
    from gsplat.optimizers import SelectiveAdam

    window = torch.tensor(WINDOW, device=photos.device)
    for rasterise in rasterisers():
        for selective in (False, True):
            colours = scene["colors"]
            stored = scene["means"], scene["quats"], scene["scales"].log(), scene["opacities"].logit()
            stored = [part.clone().requires_grad_() for part in (*stored, colours[:, :1], colours[:, 1:])]
            groups = [{"params": [part], "lr": 1e-6} for part in stored]
            adam = SelectiveAdam(groups, 1e-15, (0.9, 0.999)) if selective else torch.optim.Adam(groups, fused=True)
            yield partial(_step, rasterise, stored, adam, selective, scene, photos, window if with_ssim else None)


def _step(rasterise, stored, adam, selective, scene, photos, window, i):
    means, quats, scales, opacities, base, rest = stored
    camera = scene["viewmats"][i, None], scene["Ks"][i, None], photos.shape[3], photos.shape[2]
    shape = means, quats, scales.exp(), opacities.sigmoid()
    image, _, meta = rasterise(*shape, torch.cat([base, rest], 1), *camera, sh_degree=3)
    image = image[0].permute(2, 0, 1)
    loss = 0.8 * (image - photos[i]).abs().mean()
    (loss if window is None else loss + 0.2 * (1 - _ssim(window, image, photos[i]))).backward()
    if not selective:
        adam.step()
    elif meta.get("gaussian_ids") is None:
        adam.step((meta["radii"] > 0).all(-1)[0])
    else:
        adam.step(torch.zeros_like(opacities, dtype=torch.bool).index_fill_(0, meta["gaussian_ids"], True))
    adam.zero_grad()
