"""`fewsplat export`."""

import logging
from pathlib import Path
from typing import Any

from fewsplat.pipeline.lighting import chosen_light
from fewsplat.pipeline.options import LightOptions
from fewsplat.pipeline.output import Output, write_json
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.home import expanding
from fewsplat.runtime.progress import track
from fewsplat.scene import formats
from fewsplat.scene.scene import Scene


@expanding
def export(
    scene: Scene | str | Path,
    output: str | Path,
    cameras: str | Path | None = None,
    frame: int | None = None,
    **lighting: Any,
) -> Path:
    """Write a scene to the file `output`, in the format that the end of its name stands for.

    A moving scene gives one `frame` or, if `output` has no suffix, a folder with a PLY for each.
    A scene with lighting takes the fields of `LightOptions`, and bakes that light or component in.
    """
    output, options = Path(output), LightOptions(**lighting)
    if (output.is_dir() or not output.suffix) and frame is None and options == LightOptions():
        scene = scene if isinstance(scene, Scene) else Scene.load(scene)
        if scene.motion:
            return _export_frames(scene, scene.motion.fps, output)
    formats.find(output, "write")
    if not isinstance(scene, Scene):
        if output.is_file() and Path(scene).is_file() and output.samefile(scene):
            raise InputError(f"-o {output} is the input, which is never written to; give another name")
        scene = Scene.load(scene)
    scene = scene.at(frame or 0)
    if light := chosen_light(scene, options, cameras):
        scene = scene.baked(light, options.component)
    scene.export(output)
    logging.getLogger(__name__).info("Wrote %s (%.1f MB)", output, output.stat().st_size / 1e6)
    return output


def _export_frames(scene: Scene, fps: float, output: Path) -> Path:
    names = [f"time_{frame:05d}.ply" for frame in range(scene.frames)]
    with Output(output, [*names, "times.json"]).writing(series="time_*.ply") as folder:
        for frame, name in enumerate(track(names, "Exporting", len(names))):
            scene.export(folder / name, frame)
        write_json(folder / "times.json", {name: frame / fps for frame, name in enumerate(names)})
    logging.getLogger(__name__).info("Wrote %d frames to %s", len(names), output)
    return output
