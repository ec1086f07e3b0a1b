"""Other programs' files, chosen by the end of their names.

Each module here without a leading underscore is one format. It has `SUFFIXES`, and one or both of:

    def write(path: Path, scene: Scene) -> bytes | Iterable[bytes | memoryview]
    def read(path: Path) -> tuple[Gaussians, Array]  # with the offset to add to their positions

`write` returns the file's content, and uses `path` in messages. It sees a still scene: only `scene.gaussians`
is drawn. `read` raises ValueError, or whatever its libraries raise, on a damaged file.
"""

import logging
import pkgutil
import struct
import zipfile
import zlib
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing
from fewsplat.scene.gaussians import Gaussians

if TYPE_CHECKING:
    from fewsplat.scene.scene import Scene

_DAMAGE = (ValueError, LookupError, TypeError, ArithmeticError, EOFError, OSError, RuntimeError)
_DAMAGE_IN_LIBRARIES = (struct.error, zlib.error, zipfile.BadZipFile)


@cache
def able_to(verb: str) -> dict[str, ModuleType]:
    """The formats that can "read" or "write", by suffix."""
    names = [found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith("_")]
    modules = [import_module(f"{__name__}.{name}") for name in names]
    return {suffix: module for module in modules if hasattr(module, verb) for suffix in module.SUFFIXES}


def find(path: Path, verb: str) -> ModuleType:
    """The format with the longest suffix that fits; `mesh.ply` fits `.mesh.ply`."""
    formats = able_to(verb)
    if fitting := [suffix for suffix in formats if f".{path.name.lower()}".endswith(suffix)]:
        return formats[max(fitting, key=len)]
    usual = sorted(suffix for suffix, module in formats.items() if suffix not in getattr(module, "UNLISTED", ()))
    raise InputError(f"fewsplat cannot {verb} {path}; give a name that ends in {', '.join(usual)}")


def write(path: Path, scene: "Scene") -> None:
    format = find(path, "write")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the name of a file")
    if not len(scene.gaussians):
        raise InputError(f"{path} would be empty: the scene has no Gaussians")
    content = format.write(path, scene)
    with replacing(path.resolve()) as draft, draft.open("wb") as file:
        file.writelines([content] if isinstance(content, bytes) else content)


def read(path: Path) -> tuple[Gaussians, Array]:
    """The Gaussians that can be drawn, and the offset to add to their positions."""
    format = find(path, "read")
    try:
        with np.errstate(all="ignore"):
            g, origin = format.read(path)
            # Opacities of exactly 0 and 1, and sizes of 0, are infinite once their activation is undone.
            parts = (g.means, g.quats, np.maximum(g.log_scales, -40), g.opacity_logits.clip(-40, 40), g.harmonics)
            g = Gaussians(*(part.astype(np.float32, copy=False) for part in parts))
            lengths = np.linalg.norm(g.quats, axis=1)
        if origin.shape != (3,) or not np.isfinite(origin).all():
            raise ValueError("its offset is not three numbers")
    except PermissionError:
        raise
    except _DAMAGE + _DAMAGE_IN_LIBRARIES as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} is damaged ({cause}); copy or export it again") from error
    sound = (lengths > 0) & np.isfinite(lengths) & (g.log_scales < 80).all(axis=1)
    for part in vars(g).values():
        sound &= np.isfinite(part).all(axis=tuple(range(1, part.ndim)))
    if not sound.any():
        raise InputError(f"{path} holds no Gaussian that can be drawn; export it again")
    if not sound.all():
        logging.getLogger(__name__).warning(
            "Left out %d Gaussians of %s that are not finite or have no rotation", (~sound).sum(), path
        )
        g = g[sound]
    bands = next(k for k in (1, 4, 9, 16) if not g.harmonics[:, k:].any())
    return Gaussians(g.means, g.quats, g.log_scales, g.opacity_logits, g.harmonics[:, :bands]), origin
