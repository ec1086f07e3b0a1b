"""`fewsplat render`."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from fewsplat.capture.colmap import ModelView, read_views
from fewsplat.evaluate.worlds import into_scene
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.lighting import chosen_light
from fewsplat.pipeline.options import LightOptions
from fewsplat.pipeline.output import Output, write_png
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanding
from fewsplat.runtime.progress import track
from fewsplat.runtime.threads import overlap
from fewsplat.scene.flight import flight, playing, write_video
from fewsplat.scene.renderer import Render
from fewsplat.scene.scene import Scene
from fewsplat.viewer.paths import FRAMES, PATHS

_VIDEO = "flythrough.mp4"


@expanding
def render(
    scene: Scene | str | Path,
    output: str | Path,
    cameras: str | Path | None = None,
    frame: int | None = None,
    **lighting: Any,
) -> list[Path]:
    """Write a picture for each image of the COLMAP model `cameras`, or else a fly-through. Returns the files.

    If `output` ends in .mp4, the pictures are that one video.
    A moving scene is shown at `frame`. Without one, pictures are of its first frame, and a fly-through plays it.
    A scene with lighting takes the fields of `LightOptions`.
    """
    scene = scene if isinstance(scene, Scene) else Scene.load(scene)
    scene = scene if frame is None else scene.at(frame)
    options = LightOptions(**lighting)
    draw = partial(scene.render, light=chosen_light(scene, options, cameras), component=options.component)
    target, model = Path(output), None if cameras is None else Path(cameras)
    views = read_views(model) if model else []
    if not (views or scene.shots):
        raise InputError("This scene has no cameras to fly between; pass --cameras with a COLMAP model")
    pictures = _from_views(scene, draw, views) if views else _flown(scene, draw)
    if target.suffix.lower() == ".mp4" and not target.is_dir():
        if target.exists():
            raise InputError(f"-o {target} exists, and may be footage; move it, or give another name")
        if len({(view.stated.width, view.stated.height) for view in views}) > 1:
            raise InputError(f"The cameras of {cameras} differ in size, which a video cannot; give -o a folder")
        write_video(target, pictures)
        files = [target]
    elif model:
        names = [f"{view.stem}.png" for view in views]
        with Output(output, names, model).writing(FRAMES if model.resolve().parent.name == PATHS else "") as folder:
            overlap(lambda pair: write_png(folder / pair[0], pair[1]), zip(names, pictures, strict=True))
        files = [target / name for name in names]
    else:
        with Output(output, [_VIDEO]).writing() as folder:
            write_video(folder / _VIDEO, pictures)
        files = [target / _VIDEO]
    logging.getLogger(__name__).info("Wrote %s", files[0] if len(files) == 1 else f"{len(files)} pictures to {output}")
    return files


def _from_views(scene: Scene, draw: Callable[..., Render], views: Sequence[ModelView]) -> Iterator[Array]:
    carried = into_scene(scene, views)
    for view in track(views, "Rendering", len(views)):
        yield view.finish(draw(carried(view.camera)).pixels)


def _flown(scene: Scene, draw: Callable[..., Render]) -> Iterator[Array]:
    path = flight([shot.camera for shot in scene.shots], scene.unit)
    film = playing(path, scene.motion) if scene.motion else [(camera, 0.0) for camera in path]
    for camera, frame in track(film, "Rendering", len(film)):
        yield draw(camera, frame).pixels
