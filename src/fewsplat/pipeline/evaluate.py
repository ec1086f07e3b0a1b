"""`fewsplat eval`."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.evaluate.align import align
from fewsplat.evaluate.metrics import psnr, ssim
from fewsplat.evaluate.protocol import trials
from fewsplat.pipeline.output import Output, write_json, write_png
from fewsplat.runtime.progress import track
from fewsplat.scene.scene import Scene

log = logging.getLogger(__name__)


def eval(
    scene: Scene | str | Path,
    input: str | Path,
    output: str | Path | None = None,
    views: Sequence[str] = (),
    masks: str | Path | None = None,
    align_poses: bool = False,
) -> dict[str, Any]:
    """Score a scene against photos, by default those not trained on. Returns what metrics.json holds.

    Test poses are aligned against the test photos if asked for, and always when the scene's cameras were solved.
    """
    scene, source = scene if isinstance(scene, Scene) else Scene.load(scene), Path(input)
    chosen, errors = trials(
        scene, source, [views] if isinstance(views, str) else views, Path(masks) if masks else None
    )
    names = [f"{trial.photo.stem}.png" for trial in chosen]
    out = None if output is None else Output(output, [*names, "metrics.json"], source)
    scores, renders, aligned = {}, [], False
    for trial in track(chosen, "Scoring", len(chosen)):
        photo, camera, trained = trial.photo, trial.starts[0], trial.photo.stem in scene.cameras
        if not trained and (align_poses or scene.solved or len(trial.starts) > 1):
            camera, aligned = align(scene, photo, trial.starts), True
        renders.append(scene.render(camera.resized(photo.camera.width, photo.camera.height)).pixels)
        pair = renders[-1], photo.pixels, photo.mask
        scores[photo.stem] = {
            "psnr": psnr(*pair),
            "ssim": ssim(*pair),
            "trained_on": trained,
            "masked": photo.mask is not None,
        }
    means = {name: float(np.mean([score[name] for score in scores.values()])) for name in ("psnr", "ssim")}
    metrics = means | {"aligned_test_poses": aligned} | errors | {"views": scores}
    if out:
        with out.writing() as folder:
            for name, pixels in zip(names, renders, strict=True):
                write_png(folder / name, pixels)
            write_json(folder / "metrics.json", metrics)
    poses = "aligned against the test photos" if aligned else "not aligned against the test photos"
    log.info(
        "PSNR %.2f dB, SSIM %.4f over %d views; poses %s", means["psnr"], means["ssim"], len(scores), poses
    )
    return metrics
