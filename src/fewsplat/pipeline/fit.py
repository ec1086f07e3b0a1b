"""`fewsplat fit`."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.colmap import write_model
from fewsplat.evaluate.metrics import psnr
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.geometry import Geometry, find_geometry
from fewsplat.pipeline.options import PRESETS, FitOptions
from fewsplat.pipeline.output import STATE, Output, write_json
from fewsplat.pipeline.view import open_viewer
from fewsplat.runtime.journal import Journal
from fewsplat.scene.scene import SCENE_FILE, Scene
from fewsplat.train.loop import train
from fewsplat.train.schedule import default_steps
from fewsplat.viewer.previews import PREVIEWS_FILE, previews_of, write_previews
from fewsplat.viewer.report import write_report

log = logging.getLogger(__name__)

_FILES = SCENE_FILE, PREVIEWS_FILE, "scene.ply", "sparse/0", "report.json", "report.html"
_POOR_PSNR = 20


def fit(input: str | Path, output: str | Path | None = None, *, view: bool = False, **options: Any) -> Scene:
    """Fit a Gaussian splat to a folder of photos or a video, and write it to `output` if that is given.

    The options are the command line's, with underscores: see `FitOptions`. With `view`, the browser viewer
    shows the training and then the result, and this returns on Ctrl-C.
    """
    settings, source = FitOptions(**options), Path(input)
    out = None if output is None else Output(output, _FILES, source)
    viewer = open_viewer(out.folder if out else Path()) if view else None
    with viewer or nullcontext(), Journal() as journal:
        geometry = find_geometry(source, settings, journal)
        if settings.steps is None:
            steps = default_steps(len(geometry.priors)) * PRESETS[settings.quality][1]
            settings = replace(settings, steps=round(steps))
        checkpoint = (
            out.folder / STATE / f"checkpoint-{_digest(geometry, settings)}.safetensors" if out else None
        )
        previews = previews_of(geometry.capture.photos, geometry.priors)
        with journal.stage("train"):
            watch = viewer.watcher(previews) if viewer else None
            scene, losses = train(geometry.capture, geometry.priors, settings, checkpoint, watch)
        shots = (
            replace(s, source=p.source) for s, p in zip(scene.shots, geometry.capture.photos, strict=True)
        )
        scene = replace(scene, solved=geometry.solved, shots=tuple(shots))
        if scene.origin.any():
            log.warning(
                "Positions are too far from zero for float32, and are stored less the offset %s", scene.origin
            )
        if out:
            with out.writing() as folder:
                write_previews(folder / PREVIEWS_FILE, previews)
                _write(folder, scene, geometry, losses, journal)
            for finished in (out.folder / STATE).glob("checkpoint-*.safetensors"):
                finished.unlink()
            log.info("Wrote %s Gaussians to %s", f"{len(scene.gaussians):,}", out.folder / "scene.ply")
        if viewer:
            viewer.show(scene, previews)
            viewer.wait()
    return scene


def _digest(geometry: Geometry, settings: FitOptions) -> str:
    """Equal only if training starts from the same data and settings."""
    digest = hashlib.sha256(repr(settings).encode())
    for photo, prior in zip(geometry.capture.photos, geometry.priors, strict=True):
        for array in (
            photo.pixels,
            photo.camera.cam_from_world,
            photo.camera.intrinsics,
            prior.depth,
            prior.trust,
        ):
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:16]


def _write(folder: Path, scene: Scene, geometry: Geometry, losses: list[float], journal: Journal) -> None:
    photos = [replace(p, camera=s.camera) for p, s in zip(geometry.capture.photos, scene.shots, strict=True)]
    with journal.stage("write"):
        scene.save(folder / SCENE_FILE)
        scene.export(folder / "scene.ply")
        write_model(folder / "sparse/0", photos)
        renders = [
            (255 * scene.render(s.camera).colour * s.gain + 0.5).clip(0, 255).astype(np.uint8)
            for s in scene.shots
        ]
        scores = [
            psnr(render, photo.pixels, photo.mask) for render, photo in zip(renders, photos, strict=True)
        ]
    if losses and (
        poor := [photo.name for photo, score in zip(photos, scores, strict=True) if score < _POOR_PSNR]
    ):
        log.warning(
            "The result explains %s badly (under %d dB); check for moving things, changed light or wrong cameras",
            ", ".join(poor),
            _POOR_PSNR,
        )
    facts = {"gaussians": len(scene.gaussians), "steps": len(losses), "offset": scene.origin.tolist()}
    report = facts | geometry.facts(journal)
    for entry, score in zip(report["photos"], scores, strict=True):
        entry["psnr"] = round(score, 2)

    def sections() -> Iterator[tuple[str, dict[str, Array]]]:
        for i, photo in enumerate(photos):
            yield (
                f"{photo.name}: {scores[i]:.1f} dB",
                {"photo": photo.pixels, "render": renders[i]} | geometry.pictures(i),
            )

    write_report(folder / "report.html", report, photos, geometry.priors, sections(), losses)
    write_json(folder / "report.json", report)
