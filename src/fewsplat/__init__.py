"""A few photos in; cameras, depth and a Gaussian splat out."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fewsplat.geometry.camera import Camera as Camera
    from fewsplat.pipeline.batch import batch as batch
    from fewsplat.pipeline.complete import complete_depth as complete_depth
    from fewsplat.pipeline.complete import train_completion as train_completion
    from fewsplat.pipeline.demo import demo as demo
    from fewsplat.pipeline.depth import estimate_depth as estimate_depth
    from fewsplat.pipeline.evaluate import eval as eval
    from fewsplat.pipeline.export import export as export
    from fewsplat.pipeline.fit import fit as fit
    from fewsplat.pipeline.render import render as render
    from fewsplat.pipeline.view import view as view
    from fewsplat.raster.api import rasterization as rasterization
    from fewsplat.runtime.errors import InputError as InputError
    from fewsplat.scene.scene import Scene as Scene

# Each name is imported when first used, so that `fewsplat --help` loads no numerical library.
_HOMES = {
    "Camera": "geometry.camera",
    "InputError": "runtime.errors",
    "Scene": "scene.scene",
    "batch": "pipeline.batch",
    "complete_depth": "pipeline.complete",
    "demo": "pipeline.demo",
    "estimate_depth": "pipeline.depth",
    "eval": "pipeline.evaluate",
    "export": "pipeline.export",
    "fit": "pipeline.fit",
    "rasterization": "raster.api",
    "render": "pipeline.render",
    "train_completion": "pipeline.complete",
    "view": "pipeline.view",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fewsplat' has no attribute {name!r}")
    return getattr(import_module(f"fewsplat.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(_HOMES)
