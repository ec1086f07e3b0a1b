"""`fewsplat fit`."""

import logging
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.colmap import read_views, write_model
from fewsplat.capture.colmap_files import find_model
from fewsplat.capture.rig.layouts import find_feeds
from fewsplat.evaluate.metrics import psnr
from fewsplat.evaluate.worlds import in_world_of
from fewsplat.pipeline.geometry import Geometry, find_geometry
from fewsplat.pipeline.lighting import component_pictures, light_facts
from fewsplat.pipeline.machines import machines
from fewsplat.pipeline.motion import motion_facts, share_steps, train_background, with_motion
from fewsplat.pipeline.options import PRESETS, FitOptions
from fewsplat.pipeline.output import Output, write_json
from fewsplat.pipeline.stages import Stages, digest
from fewsplat.pipeline.view import open_viewer
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanding
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.kept import kept
from fewsplat.runtime.ledger import Ledger
from fewsplat.scene.scene import SCENE_FILE, Scene
from fewsplat.train.dense import is_dense
from fewsplat.train.lighting.fit import train_lit
from fewsplat.train.loop import train
from fewsplat.train.schedule import default_steps
from fewsplat.train.workspace import Workspace
from fewsplat.viewer.previews import PREVIEWS_FILE, previews_of, write_previews
from fewsplat.viewer.report import section, write_report

log = logging.getLogger(__name__)

FILES = SCENE_FILE, PREVIEWS_FILE, "scene.ply", "sparse/0", "report.json", "report.html"
_POOR_PSNR = 20


@expanding
def fit(input: str | Path, output: str | Path | None = None, *, view: bool = False, **options: Any) -> Scene:
    """Fit a Gaussian splat to a folder of photos or a video, and write it to `output` if that is given.

    The options are the command line's, with underscores: see `FitOptions`. With `view`, the browser viewer
    shows the training and then the result, and this returns on Ctrl-C.
    """
    settings, source = FitOptions(**options), Path(input)
    if settings.lighting != "none" and find_feeds(source):
        raise InputError(f"{source} is a moving scene, which --lighting does not take; give a folder of photos")
    out = None if output is None else Output(output, FILES, source)
    viewer = open_viewer(out.folder if out else Path()) if view else None
    with viewer or nullcontext(), machines(settings), Journal() as journal:
        geometry = find_geometry(source, settings, journal, out.state if out else None, partial(is_dense, settings))
        if out:
            _require_same_world(out.folder, geometry)
        if geometry.recording:
            steps, motion_steps = share_steps(geometry.recording, settings)
            settings = replace(settings, steps=steps)
        elif settings.steps is None:
            steps = round(default_steps(len(geometry.priors)) * PRESETS[settings.quality][1])
            settings = replace(settings, steps=steps)
        key = digest([settings, *geometry.contents]) if out else ""
        checkpoint = out.state / f"checkpoint-{key}.safetensors" if out else None
        stages = Stages(out.state if out else None, [key], journal)
        previews = previews_of(geometry.capture.photos, geometry.priors)
        with journal.stage("train"), stages.jobs("seeds"):
            watch = viewer.watcher(previews) if viewer else None
            trainer = train_background if geometry.recording else train if settings.lighting == "none" else train_lit
            scene, losses = trainer(geometry.capture, geometry.priors, settings, checkpoint, watch)
        if geometry.recording:
            settings = replace(settings, steps=motion_steps)
            scene, more = with_motion(scene, geometry, settings, checkpoint, journal, watch)
            losses += more
        scene = replace(scene, solved=geometry.solved)
        if scene.origin.any():
            log.warning("Positions are too far from zero for float32, and are stored less the offset %s", scene.origin)
        if out:
            # Two runs on a card differ, so the pictures that are kept go with this very scene.
            with out.writing() as folder, stages.jobs("report", [scene.gaussians.opacity_logits]):
                write_previews(folder / PREVIEWS_FILE, previews)
                _write(folder, scene, geometry, losses, journal)
            for finished in out.state.glob("checkpoint-*.safetensors"):
                finished.unlink(missing_ok=True)
            log.info("Wrote %s Gaussians to %s", f"{len(scene.at(0).gaussians):,}", out.folder / "scene.ply")
        if viewer:
            viewer.show(scene, previews)
            viewer.wait()
    return scene


def _require_same_world(folder: Path, geometry: Geometry) -> None:
    """`depth` and `fit` can share a folder, and then share its model."""
    if "depth" in Ledger(folder).names and (folder / "depth").is_dir() and find_model(folder):
        photos, cameras = geometry.capture.photos, {view.stem: view.stated for view in read_views(folder)}
        if not in_world_of(cameras, photos, Workspace.around(photos, geometry.priors).unit):
            raise InputError(
                f"-o {folder} holds depth maps with other cameras, which they would lose; give another folder"
            )


def _write(folder: Path, scene: Scene, geometry: Geometry, losses: list[float], journal: Journal) -> None:
    photos = [replace(p, camera=s.camera) for p, s in zip(geometry.capture.photos, scene.shots, strict=True)]
    still = replace(scene, motion=None)

    def judged(i: int) -> tuple[float, str]:
        photo, shot = photos[i], scene.shots[i]
        colour = still.render(shot.camera, light=shot.stem if scene.lighting else None).colour
        render = (255 * colour * shot.gain + 0.5).clip(0, 255).astype(np.uint8)
        score, pictures = psnr(render, photo.pixels, photo.mask), {"photo": photo.pixels, "render": render}
        pictures |= component_pictures(scene, i) | geometry.pictures(i)
        return score, section(i, f"{photo.name}: {score:.1f} dB", pictures)

    with journal.stage("write"):
        scores, sections = zip(*kept(partial(map, judged), range(len(photos))), strict=True)
        scene.save(folder / SCENE_FILE)
        scene.export(folder / "scene.ply")
        write_model(folder / "sparse/0", photos)
    # With lighting, crowds and clouds are left out on purpose, and lower the scores.
    if (
        losses
        and not scene.lighting
        and (poor := [photo.name for photo, score in zip(photos, scores, strict=True) if score < _POOR_PSNR])
    ):
        log.warning(
            "The result explains %s badly (under %d dB); check for moving things, changed light or wrong cameras",
            ", ".join(poor),
            _POOR_PSNR,
        )
    facts = {"gaussians": len(scene.gaussians), "steps": len(losses), "offset": scene.origin.tolist()}
    report = facts | geometry.facts(journal)
    report |= motion_facts(scene, geometry.recording) if geometry.recording else {}
    for index, entry in enumerate(report["photos"]):
        entry |= {"psnr": round(scores[index], 2)} | light_facts(scene, index)
    measured = [photo.resized(*prior.depth.shape[::-1]) for photo, prior in zip(photos, geometry.priors, strict=True)]
    write_report(folder / "report.html", report, measured, geometry.priors, sections, losses)
    write_json(folder / "report.json", report)
