"""The `fewsplat` command. The list of commands and a mistyped path are answered before anything slow is imported."""

import os
import sys
from collections.abc import Sequence

import fewsplat
from fewsplat.runtime.errors import InputError, printable
from fewsplat.runtime.home import expanded

_INPUT = "a folder of photos (JPEG, PNG, HEIC and others), a video, or a folder with a video for each camera"
_SCENE = "the folder that `fewsplat fit` wrote, or a splat file"
COMMANDS = {
    # The function that it calls, what it does, and what its first argument must be.
    "fit": ("fit", "Fit a Gaussian splat to photos, a video or synchronised videos.", _INPUT),
    "batch": ("batch", "Fit several scenes, one after another or on a Ray cluster.", _INPUT),
    "depth": ("estimate_depth", "Write depth maps, their trust and a fused point cloud.", _INPUT),
    "render": ("render", "Render a scene from given cameras, or as a fly-through video.", _SCENE),
    "eval": ("eval", "Score a scene against photos with PSNR and SSIM.", _SCENE),
    "export": ("export", "Write a scene as a splat file, web page, point cloud, mesh or cameras.", _SCENE),
    "view": ("view", "Look at a scene in the browser.", _SCENE),
    "complete": ("complete_depth", "Turn a photo and sparse depth into dense depth.", "a photo, or a folder of photos"),
    "train-completion": ("train_completion", "Train a depth completion network.", None),
    "demo": ("demo", "Fit two real photos that come with the install.", None),
}


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in ("-h", "--help"):
        lines = [f"  {command:18}{summary}" for command, (_, summary, _) in COMMANDS.items()]
        print("usage: fewsplat COMMAND [--help] ...", "", fewsplat.__doc__, "", *lines, sep="\n")
        return 0
    try:
        _run(name, rest)
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        where = error.filename or "A file"
        return _fail(f"{where}: {error.strerror or error}; check the path and the free space", 1)
    except MemoryError:
        return _fail("Out of memory; lower --size, or choose fewer photos with --views", 1)
    except KeyboardInterrupt:
        return _fail("Interrupted; the same command goes on from the last checkpoint", 130)
    return 0


def _run(name: str, arguments: list[str]) -> None:
    if name not in COMMANDS:
        raise InputError(f"{name} is not a command; choose {', '.join(COMMANDS)}")
    function, summary, accepted = COMMANDS[name]
    if accepted and arguments and not arguments[0].startswith("-") and not os.path.lexists(expanded(arguments[0])):
        raise InputError(f"{arguments[0]} does not exist; give {accepted}")

    from fewsplat.cli.commands import parse
    from fewsplat.cli.display import display

    options = parse(name, summary, arguments)
    with display():
        getattr(fewsplat, function)(**options)


def _fail(message: str, status: int) -> int:
    print(f"fewsplat: {printable(message)}", file=sys.stderr)
    return status
