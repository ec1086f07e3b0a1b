"""Output folders: checked before the slow work, and never overwriting what fewsplat did not write."""

import fnmatch
import json
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import cv2
from filelock import FileLock

from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing, sweep
from fewsplat.runtime.ledger import STATE, Ledger


class Output:
    def __init__(self, folder: str | Path, names: Iterable[str], source: Path | None = None) -> None:
        """Refuse unless `names` can be written in `folder` at no cost to the user's files or to the input."""
        self.folder, self._names = Path(folder), set(names)
        self.state = self.folder.absolute() / STATE  # workers have other current folders
        self._opened = time.time()
        if source and self.folder.exists() and source.exists() and self.folder.samefile(source):
            raise InputError(f"-o {folder} is the input, which is never written to; give another folder")
        nearest = next(path for path in (self.folder, *self.folder.absolute().parents) if os.path.lexists(path))
        if not nearest.is_dir():
            raise InputError(f"-o {folder} cannot be made: {nearest} is not a folder; give another path")
        if not os.access(nearest, os.W_OK | os.X_OK):
            raise InputError(f"-o {folder} cannot be written: {nearest} is read-only; give another path")
        with FileLock(self.state / "lock") if self.state.is_dir() else nullcontext():
            self._require_ours(Ledger(self.folder))
        if source and any(source.resolve().is_relative_to((self.folder / name).resolve()) for name in self._names):
            raise InputError(f"-o {folder} would replace the input {source}; give another folder")

    def _require_ours(self, ledger: Ledger) -> None:
        if foreign := next(filter(None, map(ledger.foreign, sorted(self._names))), None):
            raise InputError(
                f"-o {self.folder} holds a {foreign.relative_to(self.folder)} that fewsplat did not write, or that "
                "has changed since; move it, or give another folder"
            )

    @contextmanager
    def writing(self, series: str = "") -> Iterator[Path]:
        """Yield an empty folder for the results. They replace the old ones only once all are written.

        Older results whose names fit the pattern `series` go too, as they would pass for part of the new one.
        """
        self.state.mkdir(parents=True, exist_ok=True)
        # Runs take turns, so a result is never a mixture of two. A draft found here is a killed run's.
        with FileLock(self.state / "lock"), ExitStack() as cleanup:
            draft = self.state / "draft"
            shutil.rmtree(draft, ignore_errors=True)
            cleanup.callback(shutil.rmtree, draft, ignore_errors=True)
            draft.mkdir()
            yield draft
            self._require_ours(ledger := Ledger(self.folder))  # again, since a run can be long
            with ledger.entering(draft, self._names):
                # Reports go last, so that one never describes files that have not arrived.
                for name in sorted(self._names, key=lambda name: name.endswith(".json")):
                    with replacing(self.folder / name) as target:
                        (draft / name).rename(target)
            for name in filter(ledger.ours, set(fnmatch.filter(ledger.names, series)) - self._names):
                (self.folder / name).unlink(missing_ok=True)
            for parent in {self.state, *((self.folder / name).parent for name in self._names)}:
                sweep(parent, before=self._opened)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value, indent=2) + "\n")


def write_png(path: Path, pixels: Array) -> None:
    """(H, W, 3) or (H, W) pixels, into a draft folder."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels[..., ::-1] if pixels.ndim == 3 else pixels)[1].data)
