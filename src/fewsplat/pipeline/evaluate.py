"""`fewsplat eval`."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.photo import Photo, stem
from fewsplat.capture.rig.layouts import find_feeds
from fewsplat.capture.survey import survey
from fewsplat.evaluate.halves import align_lit, render_like, split
from fewsplat.evaluate.metrics import Measures, psnr, ssim, stated
from fewsplat.evaluate.protocol import trials
from fewsplat.evaluate.worlds import against
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.evaluate_recording import eval_recording
from fewsplat.pipeline.options import view_names
from fewsplat.pipeline.output import Output, write_json, write_png
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanding
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import threaded
from fewsplat.scene.scene import Scene

log = logging.getLogger(__name__)


@expanding
def eval(
    scene: Scene | str | Path,
    input: str | Path,
    output: str | Path | None = None,
    views: Sequence[str] = (),
    masks: str | Path | None = None,
    align_poses: bool = False,
    halves: bool = False,
    lpips: bool = False,
) -> dict[str, Any]:
    """Score a scene against photos, by default those not trained on. Returns what metrics.json holds.

    Test poses are aligned against the test photos if asked for, and always when the scene's cameras were solved.
    With `halves`, and always with lighting, left halves are fitted to and right halves are scored.
    `lpips` adds that measure, whose weights are an optional download.
    """
    scene, source = scene if isinstance(scene, Scene) else Scene.load(scene), Path(input)
    views, masks = view_names(views), Path(masks) if masks else None
    extras = _lpips() if lpips else {}
    if find_feeds(source):
        if halves:
            raise InputError(f"--halves is for photos, and {source} is a recording; leave it out")
        return eval_recording(scene, source, output, views, masks, align_poses, extras)
    found = survey(source, unposed=False)
    if scene.motion and (clip := found.video):
        raise InputError(f"The scene moves, and {clip} is one camera; give the whole rig, with --views {clip.stem}")
    scene = against(scene.at(0), {stem(name): given.cam_from_world for name, given in found.cameras.items()}, source)
    halves = halves or scene.lighting is not None
    chosen, errors = trials(scene, source, views, masks)
    names = [f"{trial.photo.stem}.png" for trial in chosen]
    out = None if output is None else Output(output, [*names, "metrics.json"], source)
    renders, targets, aligned = [], [], False
    for trial in track(chosen, "Scoring", len(chosen)):
        photo, camera, trained = trial.photo, trial.starts[0], trial.photo.stem in scene.cameras
        fitted, scored = split(photo) if halves else (photo, photo)
        if not trained and (align_poses or scene.solved or trial.guessed):
            camera, aligned = align_lit(scene, fitted, trial.starts), True
        camera = camera.resized(photo.camera.width, photo.camera.height)
        renders.append(render_like(scene, replace(fitted, camera=camera)) if halves else scene.render(camera).pixels)
        targets.append(scored)
    scores = {
        photo.stem: score | {"trained_on": photo.stem in scene.cameras, "masked": photo.mask is not None}
        for photo, score in zip((trial.photo for trial in chosen), threaded(_score, renders, targets), strict=True)
    }
    for name, measure in extras.items():
        for render, photo in track(zip(renders, targets, strict=True), name.upper(), len(renders)):
            scores[photo.stem][name] = measure(render, photo.pixels, photo.mask)
    means = {name: float(np.mean([score[name] for score in scores.values()])) for name in ("psnr", "ssim", *extras)}
    metrics = means | {"aligned_test_poses": aligned, "right_halves": halves} | errors | {"views": scores}
    if out:
        with out.writing() as folder:
            list(threaded(write_png, [folder / name for name in names], renders))
            write_json(folder / "metrics.json", metrics)
    poses = "aligned against the test photos" if aligned else "not aligned against the test photos"
    log.info(
        "PSNR %.2f dB, SSIM %.4f%s over %d %s of %d px; poses %s",
        means["psnr"],
        means["ssim"],
        stated(extras, means),
        len(scores),
        "right halves" if halves else "views",
        max(max(render.shape) for render in renders),
        poses,
    )
    return metrics


def _lpips() -> Measures:
    from fewsplat.evaluate.lpips import Lpips

    return {"lpips": Lpips.load()}


def _score(render: Array, photo: Photo) -> dict[str, Any]:
    return {"psnr": psnr(render, photo.pixels, photo.mask), "ssim": ssim(render, photo.pixels, photo.mask)}
