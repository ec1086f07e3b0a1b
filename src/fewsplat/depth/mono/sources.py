"""What `--mono` names, opened."""

import hashlib
import importlib
import logging
import pkgutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from fewsplat.capture.photo import DENSE, Photo
from fewsplat.depth.mono import folder, models, network
from fewsplat.depth.mono.maps import MonoMap, MonoSource
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

DEFAULT_MODEL = "depth-anything/Depth-Anything-V2-Small-hf"
_REMEMBERED = 64


@dataclass(frozen=True)
class Network:
    """A source that goes to another machine as its name, and is loaded there once."""

    name: str
    predict: MonoSource

    def __call__(self, photo: Photo) -> MonoMap | None:
        return self.predict(photo)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (_predict_by_name, self.name)


def _predict_by_name(name: str, photo: Photo) -> MonoMap | None:
    return source(photo) if (source := _loaded(name)) else None


@lru_cache(1)
def _loaded(name: str) -> MonoSource | None:
    return open_source(name)


def open_source(name: str | None, photos: Sequence[Photo] = ()) -> MonoSource | None:
    """A model by hub name or folder, a folder of maps, "none", or with None the default if it can be had.

    A dense capture gets no default: the network would take longer than the whole fit.
    A folder of maps is checked against `photos` at once, before any slow work.
    """
    if len(photos) >= DENSE if name is None else name.casefold() == "none":
        return None
    if name is not None and not name.strip():
        raise InputError("--mono is empty; give a depth model's hub name or folder, a folder of maps, or none")
    wanted = name or DEFAULT_MODEL
    path = Path(wanted)
    if wanted.startswith((".", "/", "~")) and not path.exists():
        raise InputError(f"--mono {name} does not exist; give a folder of maps, or a depth model's hub name or folder")
    plugins = (importlib.import_module(f"{models.__name__}.{m.name}") for m in pkgutil.iter_modules(models.__path__))
    loader = next((plugin for plugin in plugins if plugin.claims(wanted)), network)
    if loader is network and path.is_dir() and not (path / "config.json").is_file():
        return folder.load(path, photos)
    try:
        model = str(path.absolute()) if path.exists() else wanted
        return Network(model, _remembering(loader.load(model), name))
    except Exception as error:  # the hub, its HTTP client and the model libraries share no base class
        if name is None:
            log.warning("Depth is from stereo alone: %s cannot be loaded (%s)", wanted, _cause(error))
            return None
        raise InputError(
            f"--mono {name} cannot be loaded ({_cause(error)}); give a depth model's hub name or folder, "
            "a folder of maps, or none"
        ) from error


def _remembering(predict: MonoSource, name: str | None) -> MonoSource:
    """Runs a network once for each picture, though the pose solver and the depth stage both ask."""
    seen: dict[bytes, MonoMap] = {}

    def source(photo: Photo) -> MonoMap | None:
        key = hashlib.sha256(photo.pixels.tobytes()).digest()
        try:
            found = seen.get(key) or predict(photo)
        except Exception as error:
            if name is not None:
                raise InputError(f"--mono {name} fails on {photo.name} ({_cause(error)}); try another model") from error
            log.warning("Depth of %s is from stereo alone: %s fails (%s)", photo.name, DEFAULT_MODEL, _cause(error))
            return None
        # A point map also depends on the focal length, and a recording has too many frames to keep.
        if found and found.points is None and len(seen) < _REMEMBERED:
            seen[key] = found
        return found

    return source


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
