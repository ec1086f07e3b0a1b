"""Compiling kernels once, and keeping them in the user's cache folder."""

import hashlib
import logging
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

import numba
from numba.core import event
from numba.extending import register_jitable

from fewsplat.kernels import lanes

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and pays for no reference counts.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inline(function: F) -> F:
    """Mark a function that kernels call. It stays plain Python, so a formula also runs on tensors."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile `function` on first use. It runs without the GIL and cannot allocate arrays."""
    # numba notices edits to a kernel's own file only, so the folder's name covers what that file imports.
    digest = hashlib.sha256(b"".join(_source(name) for name in sorted(_imports(function.__module__))))
    users = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(Path(users or _cache_home() / "fewsplat") / digest.hexdigest()[:16])
    try:
        return numba.njit(nogil=True, cache=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = users


def _cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


@cache
def _source(module: str) -> bytes:
    return Path(str(sys.modules[module].__file__)).read_bytes()


def _imports(module: str) -> set[str]:
    """`module`, and the modules of this package whose functions it can reach."""
    found, waiting = set(), [module, lanes.__name__]
    while waiting:
        name = waiting.pop()
        if name not in found:
            found.add(name)
            for value in list(vars(sys.modules[name]).values()):
                home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
                if isinstance(home, str) and home.startswith("fewsplat."):
                    waiting.append(home)
    return found


class _Announcer(event.Listener):
    """Says, once, why the first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("fewsplat."):
            self.said = True
            logging.getLogger(__name__).info("Compiling kernels for this processor. This happens once.")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
