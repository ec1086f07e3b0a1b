"""Which files of a folder fewsplat wrote. They are known by name and content, so one that a user changed is theirs."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fewsplat.runtime.files import replacing

STATE = ".fewsplat"
"""A hidden folder in each output: the ledger, finished stages and any checkpoint."""
_CLUTTER = ".ds_store", "thumbs.db", "desktop.ini"  # what looking at a folder leaves there


class Ledger:
    """For each result, a file or a folder, it has a mark of every file in it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._file = folder, folder / STATE / "written.json"
        self._marks: dict[str, list[str] | None] = {}
        with suppress(OSError, ValueError):  # without a readable one, nothing is ours
            stored = json.loads(self._file.read_bytes())
            self._marks = stored if isinstance(stored, dict) else dict.fromkeys(stored)  # 0.1.0 stored names alone

    @property
    def names(self) -> list[str]:
        return list(self._marks)

    def foreign(self, name: str) -> Path | None:
        """The first file at or under `name` that fewsplat did not write as it stands."""
        marks = self._marks.get(name, [])
        files = () if marks is None else _files(self._folder / name)
        return next((file for file in files if not marks or _mark(file) not in marks), None)

    def ours(self, name: str) -> bool:
        return name in self._marks and not self.foreign(name)

    @contextmanager
    def entering(self, draft: Path, names: Iterable[str]) -> Iterator[None]:
        """While results are moved in from `draft`, the old ones stay ours too: a kill leaves some of each."""
        new = {name: list(map(_mark, _files(draft / name))) for name in names}
        both = {name: None if (old := self._marks.get(name, [])) is None else old + new[name] for name in new}
        self._write(both)
        yield
        self._write(new)

    def _write(self, changes: dict[str, list[str]] | dict[str, list[str] | None]) -> None:
        with replacing(self._file) as draft:
            draft.write_text(json.dumps(self._marks | changes, indent=2))


def _files(path: Path) -> list[Path]:
    found = sorted(path.rglob("*")) if path.is_dir() else [path] * os.path.lexists(path)
    return [f for f in found if not (f.is_dir() or f.name.lower() in _CLUTTER or f.name.startswith("._"))]


def _mark(file: Path) -> str:
    if not file.is_file():
        return ""
    with file.open("rb") as opened:
        return f"{hashlib.file_digest(opened, 'sha256').hexdigest()[:16]} {file.name}"
