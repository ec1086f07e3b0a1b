"""The figures in docs/lighting.md.

Usage: python benchmarks/lighting.py photos DATA | truth | speed DATA, where DATA holds static/sacre_coeur
and static/british_museum. Times are processor time; set NUMBA_NUM_THREADS=1 and OPENBLAS_NUM_THREADS=1.
"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import tyro

import fewsplat
from fewsplat.capture.load import list_views, load_capture
from fewsplat.capture.photo import Capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.estimate import estimate_priors
from fewsplat.geometry.arrays import Array
from fewsplat.kernels.memory import zeros
from fewsplat.raster.cpu.rasteriser import Rasteriser
from fewsplat.raster.inputs import Frustum
from fewsplat.scene.scene import Scene
from fewsplat.train.lighting.fit import train_lit
from fewsplat.train.loop import train
from fewsplat.train.settings import TrainSettings

TESTS = {
    "sacre_coeur": ("44120379_8371960244", "71295362_4051449754"),
    "british_museum": ("51004432_567773767", "78600497_407639599", "81272348_2712949069"),
}


def _training(data: Path, name: str, size: int) -> Capture:
    views = tuple(view for view in list_views(data / "static" / name) if view not in TESTS[name])
    return load_capture(data / "static" / name, CaptureSettings(views, size))


def photos(
    data: tyro.conf.Positional[Path], size: int = 512, models: tuple[str, ...] = ("none", "outdoor", "unconstrained")
) -> None:
    """Right halves of the test photos, with light or exposure fitted on the left halves."""
    for name in TESTS:
        capture = _training(data, name, size)
        priors = estimate_priors(capture)
        for model in models:
            scene = (train if model == "none" else train_lit)(capture, priors, TrainSettings(lighting=model))[0]
            scores = fewsplat.eval(scene, data / "static" / name, halves=True)
            each = [round(view["psnr"], 2) for view in scores["views"].values()]
            print(f"{name} {model}: {scores['psnr']:.2f} dB {each}, SSIM {scores['ssim']:.3f}", flush=True)


def truth(width: int = 256, seed: int = 0, crowded: bool = True) -> None:
    """The split of a ray-cast scene, empty, with passers-by in a third of the photos, and with some in all.

    Each seed has its own suns and people.
    """
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    import raycast
    import raycast_sun

    views = partial(raycast_sun.views, 12, width, width * 3 // 4, seed=seed)
    for name, people in (("empty", {}), ("passers-by", {"people": True}), ("crowded", {"crowd": 3}))[: 2 + crowded]:
        capture = raycast.capture(views(**people))
        scene = train_lit(capture, estimate_priors(capture), TrainSettings(lighting="outdoor"))[0]
        scores = raycast_sun.score(scene, views())
        print(name, {key: round(value, 2) for key, value in scores.items()}, flush=True)


def speed(data: tyro.conf.Positional[Path], size: int = 512) -> None:
    """A step with lighting against a plain one, and one pass of all the components against a pass for each."""
    capture = _training(data, "british_museum", size)
    priors = estimate_priors(capture)
    for model, fit in (("none", train), ("outdoor", train_lit)):
        fit(capture, priors, TrainSettings(lighting=model, steps=1))  # loads the kernels
        ticks = [time.process_time()]
        scene = fit(capture, priors, TrainSettings(lighting=model), None, _clock(ticks))[0]
        step, whole = np.mean(np.diff(ticks[1:])), time.process_time() - ticks[0]
        print(f"{model}: {1000 * step:.1f} ms a step, with shadow maps and densifying; {whole:.1f} s in all")
    _passes(scene)


def _clock(ticks: list[float]) -> Callable[[object], None]:
    return lambda _: ticks.append(time.process_time())


def _passes(scene: Scene) -> None:
    splats, count, rasteriser = scene.relighter.splats, len(scene.relighter.gaussians), Rasteriser()
    frustum = Frustum(scene.shots[0].camera.rebased(scene.origin), 0.01 * scene.unit)
    features = zeros((12, splats.means.shape[1]))
    features[:] = np.random.default_rng(0).random(features.shape)

    def timed(parts: list[Array]) -> tuple[float, Array]:
        seconds, images, d_splats = 0.0, [], splats._replace(features=parts[0]).zeros_like()
        for part in parts:
            start = time.process_time()
            image = rasteriser.forward(splats._replace(features=part), count, frustum)
            rasteriser.backward(image, d_splats)
            seconds += time.process_time() - start
            images.append(image[:-2].copy())
        return seconds, np.concatenate(images)

    # The original has four colours. Ours has reflectance, the normal, openness with clutter, and visibility.
    for channels, cuts in ((12, [3, 6, 9]), (9, [3, 6, 8])):
        whole, pieces = [features[:channels]], np.split(features[:channels], cuts)
        one, four = np.min([(timed(whole)[0], timed(pieces)[0]) for _ in range(15)], axis=0)
        difference = np.abs(timed(whole)[1] - timed(pieces)[1]).max()
        print(f"{channels} channels: {four / one:.2f}x faster; images differ by {difference}")


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict({"photos": photos, "truth": truth, "speed": speed})
