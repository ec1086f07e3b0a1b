"""The GPU path beside gsplat, on scenes that this makes itself. It needs a card, gsplat and no data.

python benchmarks/gpu.py [--sizes 100000:512x384 ...]
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("src", "tests")]

import gsplat_peer
import numpy as np
import raycast
import raycast_motion
import raycast_sun
import torch
from measure import heading, row

import fewsplat
from fewsplat.capture.photo import Photo
from fewsplat.evaluate.metrics import psnr
from fewsplat.kernels.device import torch_device, using
from fewsplat.kernels.gpu import uploaded
from fewsplat.raster.harmonics import DC
from fewsplat.train.colour import PlainColour, gaussians
from fewsplat.train.exposure import Exposure
from fewsplat.train.gpu.steps import BATCH
from fewsplat.train.lighting.fit import train_lit
from fewsplat.train.loop import train
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule
from fewsplat.train.settings import TrainSettings
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

ANGLES = -12, -4, 4, 12
LEAVES = "means", "quats", "scales", "opacities", "colors"


@cache
def cast(width, height, angles=ANGLES):
    def one(angle):
        return raycast.cast(raycast.arc_camera(angle, width, height), name=f"{angle}.png")

    with ThreadPoolExecutor() as pool:
        return list(pool.map(one, angles))


def scene_table(count, views, steps):
    """Gaussians on the views' surfaces after `steps` of training, or with none, random ones that fill their volume."""
    random, camera = np.random.default_rng(0), views[0].camera
    points = np.concatenate([v.camera.unproject(v.camera.pixel_centres(), v.depth).reshape(-1, 3) for v in views])
    chosen = random.integers(len(points), size=count)
    colours = np.concatenate([view.pixels.reshape(-1, 3) for view in views])[chosen] / 255
    pixel = np.full((count, 1), np.median(views[0].depth) / camera.fx)
    size = 2 * pixel * np.sqrt(camera.width * camera.height / count)
    rows = {
        "means": points[chosen] + random.normal(0, size if steps else 0.5, (count, 3)),
        "quats": random.normal(size=(count, 4)),
        "scales": np.log(size) + random.normal(0, 0.5, (count, 3)),
        "opacities": random.normal(0, 1.5, (count, 1)),
    }
    table = Table()
    table.append(rows | {"base": (colours - 0.5) / DC, "rest": random.normal(0, 0.02, (count, 45)), "pace": pixel})
    table.sort()
    photos = [View.of(index, Photo(view.name, view.pixels, view.camera)) for index, view in enumerate(views)]
    exposure, poses = Exposure(np.zeros((len(views), 3)), 1e-3), Poses([view.camera for view in views])
    trainer, schedule = Trainer(table, PlainColour(3), exposure, poses, 0), Schedule(steps, len(views), 0)
    for step in range(steps):
        trainer.step(photos[schedule.view(step)], schedule.rates(step), 0.0)
    trainer.settle()
    return trainer, photos


def tensors(trainer, views):
    g, cameras = gaussians(trainer.table), [view.camera for view in views]
    values = g.means, g.quats, np.exp(g.log_scales), 1 / (1 + np.exp(-g.opacity_logits)), g.harmonics
    values += np.array([c.cam_from_world for c in cameras]), np.array([c.intrinsics for c in cameras])
    return {name: uploaded(v, torch.float32) for name, v in zip((*LEAVES, "viewmats", "Ks"), values, strict=True)}


def milliseconds(function, calls):
    """For each call, with the views in turn: the best of three rounds, after two to warm up."""
    rounds = []
    for _ in range(5):
        start = time.perf_counter()
        for call in range(calls):
            function(call % len(ANGLES))
        torch.zeros(1, device=torch_device()).item()  # waits for the card
        rounds.append(time.perf_counter() - start)
    return 1000 * min(rounds[2:]) / calls


def drawn(rasterise, scene, upstream, backward, i):
    leaves = [scene[name].detach().requires_grad_(backward) for name in LEAVES]
    camera = scene["viewmats"][i, None], scene["Ks"][i, None], upstream.shape[2], upstream.shape[1]
    image = rasterise(*leaves, *camera, sh_degree=3)[0]
    return image.detach(), torch.autograd.grad(image, leaves, upstream) if backward else None


def compare(name, trainer, photos, views, calls):
    scene, pixels = tensors(trainer, views), uploaded(np.stack([view.pixels for view in views])) / 255
    upstream, cells = torch.randn_like(pixels[:1]), []
    for backward in False, True:
        ours, *theirs = (
            milliseconds(partial(drawn, rasterise, scene, upstream, backward), calls)
            for rasterise in (fewsplat.rasterization, *gsplat_peer.rasterisers())
        )
        cells.append(f"{min(theirs):.2f} / {ours:.2f} = {min(theirs) / ours:.1f}x")

    rates, planes = dict.fromkeys(Schedule(1, 1, 0).rates(0), 1e-06), pixels.permute(0, 3, 1, 2).contiguous()
    ours = milliseconds(lambda i: trainer.step(photos[i], rates, 0.0), BATCH)
    trainer.settle()
    for with_ssim in True, False:
        theirs = min(milliseconds(step, calls) for step in gsplat_peer.steps(scene, planes, with_ssim))
        cells.append(f"{theirs:.2f} / {ours:.2f} = {theirs / ours:.1f}x")

    (image, gradients), (wanted, theirs) = (
        drawn(rasterise, scene, upstream, True, 0)
        for rasterise in (fewsplat.rasterization, gsplat_peer.rasterisers()[0])
    )
    cosine = min(
        float(torch.cosine_similarity(a.flatten(), b.flatten(), 0)) for a, b in zip(gradients, theirs, strict=True)
    )
    row(name, *cells, float(-10 * (image - wanted).square().mean().log10()), f"{cosine:.5f}")


def compiled(function, *arguments, **options):
    """The seconds and the result of a second call."""
    function(*arguments, **options)
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def whole_fit(width, height, steps):
    *views, held_out = cast(width, height, (-8, 0, 8, 4))
    heading("3 photos, cameras given", "Seconds, compiled", "Test PSNR")
    with tempfile.TemporaryDirectory() as folder:
        raycast.write(folder, views)
        for device in "cpu", "cuda":
            seconds, scene = compiled(fewsplat.fit, folder, device=device, mono="none", steps=steps)
            row(device, seconds, psnr(scene.render(held_out.camera).pixels, held_out.pixels))


def other_jobs(width, height, steps):
    """A step is the difference that twice the steps make, so it has its share of shadow maps."""
    lit, view = raycast_sun.exact(raycast_sun.views(4, width, height)), cast(width, height)[0]
    sparse = view.depth * (np.random.default_rng(0).random(view.depth.shape) < 0.05)
    heading("Device", "Plain step, ms", "Outdoor step, ms", "3 cameras x 12 frames, s", "`complete`, ms")
    with tempfile.TemporaryDirectory() as folder:
        raycast_motion.write(folder, 12, width, names=raycast_motion.TRAINED)
        for device in "cpu", "cuda":
            cells, count = [], steps or 128
            for trainer, lighting in (train, "none"), (train_lit, "outdoor"):
                with using(device):
                    runs = (TrainSettings(lighting=lighting, steps=n, densify=False) for n in (count, 2 * count))
                    once, twice = (compiled(trainer, *lit, settings)[0] for settings in runs)
                cells.append(1000 * (twice - once) / count)
            cells.append(compiled(fewsplat.fit, folder, device=device, mono="none", steps=steps)[0])
            row(device, *cells, 1000 * compiled(fewsplat.complete_depth, view.pixels, sparse, device=device)[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=["100000:512x384", "1000000:1920x1080", "3000000:1920x1080"])
    parser.add_argument("--steps", type=int, help="of training, if not the usual number")
    parser.add_argument("--calls", type=int, default=12, help="in a timed round")
    options, peer, scenes = parser.parse_args(), gsplat_peer.compiling(), {}
    sizes = [tuple(map(int, size.replace(":", "x").split("x"))) for size in options.sizes]
    with using("cuda"):
        for count, width, height in sizes:
            for kind, steps in ("trained", options.steps or 300), ("random", 0):
                views = cast(width, height)
                scenes[f"{count:,} {kind}, {width}x{height}"] = *scene_table(count, views, steps), views
        if peer.wait():
            raise SystemExit("gsplat could not be built")
        ssim = "fused SSIM" if gsplat_peer.FUSED_SSIM else "SSIM in torch"
        columns = "Forward", "Forward + backward", f"Step, gsplat with {ssim}", "Step, gsplat with L1 alone"
        heading("gsplat / fewsplat, ms", *columns, "Images agree, dB", "Least gradient cosine")
        for name, scene in scenes.items():
            compare(name, *scene, options.calls)
    whole_fit(*sizes[0][1:], options.steps)
    other_jobs(*sizes[0][1:], options.steps)


if __name__ == "__main__":
    main()
