"""`fewsplat render`."""

import logging
from pathlib import Path

from fewsplat.capture.colmap import read_views
from fewsplat.pipeline.output import Output, write_png
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.progress import track
from fewsplat.scene.flight import flight, write_video
from fewsplat.scene.scene import Scene

_VIDEO = "flythrough.mp4"


def render(scene: Scene | str | Path, output: str | Path, cameras: str | Path | None = None) -> list[Path]:
    """Write a picture for each image of the COLMAP model `cameras`, or else a fly-through. Returns the files."""
    scene = scene if isinstance(scene, Scene) else Scene.load(scene)
    if cameras is not None:
        views = read_views(Path(cameras))
        names = [f"{view.stem}.png" for view in views]
        with Output(output, names, Path(cameras)).writing() as folder:
            for view, name in track(zip(views, names, strict=True), "Rendering", len(views)):
                write_png(folder / name, view.finish(scene.render(view.camera).pixels))
    elif scene.shots:
        names = [_VIDEO]
        with Output(output, names).writing() as folder:
            path = flight([shot.camera for shot in scene.shots], scene.unit)
            write_video(
                folder / _VIDEO, (scene.render(c).pixels for c in track(path, "Rendering", len(path)))
            )
    else:
        raise InputError("This scene has no cameras to fly between; pass --cameras with a COLMAP model")
    files = [Path(output, name) for name in names]
    logging.getLogger(__name__).info(
        "Wrote %s", files[0] if len(files) == 1 else f"{len(files)} pictures to {output}"
    )
    return files
