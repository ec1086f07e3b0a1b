"""`fewsplat depth`."""

import logging
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.capture.colmap import write_model
from fewsplat.depth.fuse import fuse
from fewsplat.evaluate.worlds import fitted_to
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.pipeline.geometry import Geometry, find_geometry
from fewsplat.pipeline.machines import machines
from fewsplat.pipeline.options import DepthOptions
from fewsplat.pipeline.output import Output, write_json, write_png
from fewsplat.pipeline.stages import Stages
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanding
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.kept import kept
from fewsplat.runtime.threads import threaded
from fewsplat.scene.formats.points import write_points
from fewsplat.scene.scene import SCENE_FILE, Scene
from fewsplat.train.workspace import Workspace
from fewsplat.viewer.report import section, write_report

_FILES = "depth", "trust", "points.ply", "sparse/0", "report.json", "report.html"


@dataclass(frozen=True, eq=False)
class DepthMap:
    """One photo's result: upright, undistorted and at the working size."""

    camera: Camera
    pixels: Array  # (H, W, 3) uint8
    depth: Array  # (H, W) float32 z; 0 is unknown
    trust: Array  # (H, W) uint8: 0 unknown, 1 proposed, 2 verified
    normal: Array  # (H, W, 3) float32


@expanding
def estimate_depth(input: str | Path, output: str | Path | None = None, **options: Any) -> dict[str, DepthMap]:
    """Depth for each photo by stem, written to `output` with a fused point cloud if that is given.

    The options are the command line's, with underscores: see `DepthOptions`.
    """
    settings, source = DepthOptions(**options), Path(input)
    out = None if output is None else Output(output, _FILES, source)
    with machines(settings), Journal() as journal:
        geometry = find_geometry(source, settings, journal, out.state if out else None)
        if geometry.recording:
            logging.getLogger(__name__).warning("%s is a recording: this is the depth of its background", source)
        if out:
            if (out.folder / SCENE_FILE).exists() and not fitted_to(Scene.load(out.folder), geometry.capture.photos):
                raise InputError(
                    f"-o {output} holds a fit with other cameras, which it would lose; give another folder"
                )
            with out.writing() as folder, Stages(out.state, geometry.contents, journal).jobs("report"):
                _write(folder, geometry, journal)
            logging.getLogger(__name__).info("Wrote %d depth maps to %s", len(geometry.priors), out.folder / "depth")
    pairs = zip(geometry.capture.photos, geometry.priors, strict=True)
    return {p.stem: DepthMap(p.camera, p.pixels, d.depth, d.trust, d.normal) for p, d in pairs}


def _write(folder: Path, geometry: Geometry, journal: Journal) -> None:
    photos, priors = geometry.capture.photos, geometry.priors

    def shown(i: int) -> str:
        return section(i, photos[i].name, {"photo": photos[i].pixels} | geometry.pictures(i))

    with journal.stage("write"):
        points, normals, colours = fuse(photos, priors)
        sections = list(kept(partial(threaded, shown), range(len(photos))))
        (folder / "depth").mkdir()
        for photo, prior in zip(photos, priors, strict=True):
            np.save(folder / "depth" / f"{photo.stem}.npy", prior.depth)
            write_png(folder / "trust" / f"{photo.stem}.png", prior.trust)
        offset = Workspace.around(photos, priors).offset
        write_points(folder / "points.ply", points - offset, normals, colours, offset)
        write_model(folder / "sparse/0", photos)
    report = {"points": len(points), "offset": offset.tolist()} | geometry.facts(journal)
    write_report(folder / "report.html", report, photos, priors, sections)
    write_json(folder / "report.json", report)
