"""Each command's arguments."""

import io
import re
from contextlib import redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import tyro
from tyro.conf import DisallowNone, Positional, arg

from fewsplat.depth.completion.settings import CompleteSettings, LearnSettings
from fewsplat.pipeline.options import DepthOptions, FitOptions, LightOptions
from fewsplat.runtime.errors import InputError

Input = Annotated[
    Positional[Path],
    arg(metavar="INPUT", help="A folder of photos, a video, or a video or frame folder for each camera."),
]
Fitted = Annotated[Positional[Path], arg(metavar="OUT", help="The folder that `fit` wrote, or a splat file.")]
Folder = Annotated[Path, arg(aliases=["-o"], metavar="DIR", help="The folder to write.")]


@dataclass(frozen=True)
class _InOut:
    input: Input = field(kw_only=True)
    output: Folder = field(kw_only=True)


@dataclass(frozen=True)
class Fit(FitOptions, _InOut):
    view: bool = False
    """Show the training, and then the result, in the browser viewer."""


@dataclass(frozen=True, kw_only=True)
class _Scenes:
    inputs: Annotated[Positional[tuple[Path, ...]], arg(metavar="INPUT ...", help="What `fit` takes, for each scene.")]
    output: Annotated[Path, arg(aliases=["-o"], metavar="DIR", help="Each scene is written to DIR/<its name>.")]


@dataclass(frozen=True)
class Batch(FitOptions, _Scenes):
    pass


@dataclass(frozen=True)
class Depth(DepthOptions, _InOut):
    pass


@dataclass(frozen=True)
class Render(LightOptions):
    scene: Fitted
    output: Folder
    cameras: Path | None = None
    """A COLMAP model: one picture is written for each of its images."""
    frame: int | None = None
    """The frame of a moving scene, from 0. By default, pictures show the first and a fly-through plays them all."""


@dataclass(frozen=True)
class Eval:
    scene: Fitted
    input: Input
    output: Folder
    views: tuple[str, ...] = ()
    """The photos to score, by stem. By default, those not trained on."""
    masks: Path | None = None
    """A folder of masks; black pixels are not scored."""
    align_poses: bool = False
    """Align given test poses against the test photos. Solved cameras always need it."""
    halves: bool = False
    """Fit exposure or light on each photo's left half, and score its right half. Always, with lighting."""
    lpips: bool = False
    """Add LPIPS, on VGG-16. It downloads 550 MB once, and needs: pip install --no-deps lpips==0.1.4"""


@dataclass(frozen=True)
class Export(LightOptions):
    scene: Fitted
    output: Annotated[Path, arg(aliases=["-o"], metavar="FILE")]
    """By its end: .ply, .splat, .spz, .sog, .glb, .html, .points.ply, .mesh.ply, .obj or .json."""
    cameras: Path | None = None
    """A COLMAP model with the camera of a new photo given to --light."""
    frame: int | None = None
    """The frame of a moving scene, from 0. By default the first or, if FILE is a folder, a PLY for each."""


@dataclass(frozen=True)
class View:
    scene: Fitted
    port: int = 8080
    """On 127.0.0.1; if it is busy, the next free one."""


@dataclass(frozen=True, kw_only=True)
class Complete(CompleteSettings):
    image: Annotated[Positional[Path], arg(metavar="IMAGE", help="A photo, or a folder of them.")]
    sparse: Annotated[Positional[Path], arg(metavar="SPARSE", help="Its .png, .npy or .bin, or a folder.")]
    output: Annotated[Path, arg(aliases=["-o"], metavar="FILE", help="A .npy or .png, or a folder.")]


@dataclass(frozen=True, kw_only=True)
class TrainCompletion(LearnSettings):
    data: Annotated[Positional[Path], arg(metavar="DATA", help="Has images/ and depth/; or procedural(-hard).")]
    output: Annotated[Path, arg(aliases=["-o"], metavar="WEIGHTS", help="The .safetensors file to write.")]


@dataclass(frozen=True)
class Demo:
    output: Folder = Path("out/demo")


_ARGUMENTS: dict[str, Any] = {
    "fit": Fit,
    "batch": Batch,
    "depth": Depth,
    "render": Render,
    "eval": Eval,
    "export": Export,
    "view": View,
    "complete": Complete,
    "train-completion": TrainCompletion,
    "demo": Demo,
}


def parse(command: str, summary: str, arguments: list[str]) -> dict[str, Any]:
    """The keywords for the command's function."""
    complaint, style = io.StringIO(), (DisallowNone,)
    try:
        with redirect_stderr(complaint):
            return vars(
                tyro.cli(
                    _ARGUMENTS[command], prog=f"fewsplat {command}", description=summary, args=arguments, config=style
                )
            )
    except SystemExit as stop:
        if not stop.code:
            raise
        # tyro draws its complaint in a box of several lines.
        raise InputError(
            " ".join(re.sub(r"\x1b\[[\d;]*m|\[/?bold\]|[─-╿]", " ", complaint.getvalue()).split())
        ) from None
