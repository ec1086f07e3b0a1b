"""`fewsplat export`."""

import logging
from pathlib import Path
from typing import Any

from fewsplat.pipeline.lighting import chosen_light
from fewsplat.pipeline.options import LightOptions
from fewsplat.runtime.errors import InputError
from fewsplat.scene import formats
from fewsplat.scene.scene import Scene


def export(
    scene: Scene | str | Path,
    output: str | Path,
    cameras: str | Path | None = None,
    frame: int = 0,
    **lighting: Any,
) -> Path:
    """Write a scene to the file `output`, in the format that the end of its name stands for.

    A moving scene gives one `frame`.
    A scene with lighting takes the fields of `LightOptions`, and bakes that light or component in.
    """
    output = Path(output)
    formats.find(output, "write")
    if not isinstance(scene, Scene):
        if output.is_file() and Path(scene).is_file() and output.samefile(scene):
            raise InputError(f"-o {output} is the input, which is never written to; give another name")
        scene = Scene.load(scene)
    scene, options = scene.at(frame), LightOptions(**lighting)
    if light := chosen_light(scene, options, cameras):
        scene = scene.baked(light, options.component)
    scene.export(output)
    logging.getLogger(__name__).info("Wrote %s (%.1f MB)", output, output.stat().st_size / 1e6)
    return output
