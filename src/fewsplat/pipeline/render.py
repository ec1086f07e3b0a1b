"""`fewsplat render`."""

import logging
from functools import partial
from pathlib import Path
from typing import Any

from fewsplat.capture.colmap import read_views
from fewsplat.evaluate.worlds import into_scene
from fewsplat.pipeline.lighting import chosen_light
from fewsplat.pipeline.options import LightOptions
from fewsplat.pipeline.output import Output, write_png
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import overlap
from fewsplat.scene.flight import flight, playing, write_video
from fewsplat.scene.scene import Scene

_VIDEO = "flythrough.mp4"


def render(
    scene: Scene | str | Path,
    output: str | Path,
    cameras: str | Path | None = None,
    frame: int | None = None,
    **lighting: Any,
) -> list[Path]:
    """Write a picture for each image of the COLMAP model `cameras`, or else a fly-through. Returns the files.

    A moving scene is shown at `frame`. Without one, pictures are of its first frame, and a fly-through plays it.
    A scene with lighting takes the fields of `LightOptions`.
    """
    scene = scene if isinstance(scene, Scene) else Scene.load(scene)
    scene = scene if frame is None else scene.at(frame)
    options = LightOptions(**lighting)
    draw = partial(scene.render, light=chosen_light(scene, options, cameras), component=options.component)
    if cameras is not None:
        views = read_views(Path(cameras))
        carried = into_scene(scene, views)
        names = [f"{view.stem}.png" for view in views]
        with Output(output, names, Path(cameras)).writing() as folder:
            drawn = track(zip(names, views, strict=True), "Rendering", len(views))
            pictures = ((folder / name, view.finish(draw(carried(view.camera)).pixels)) for name, view in drawn)
            overlap(lambda picture: write_png(*picture), pictures)
    elif scene.shots:
        names = [_VIDEO]
        with Output(output, names).writing() as folder:
            path = flight([shot.camera for shot in scene.shots], scene.unit)
            film = playing(path, scene.motion) if scene.motion else [(camera, 0.0) for camera in path]
            write_video(folder / _VIDEO, (draw(*f).pixels for f in track(film, "Rendering", len(film))))
    else:
        raise InputError("This scene has no cameras to fly between; pass --cameras with a COLMAP model")
    files = [Path(output, name) for name in names]
    logging.getLogger(__name__).info("Wrote %s", files[0] if len(files) == 1 else f"{len(files)} pictures to {output}")
    return files
