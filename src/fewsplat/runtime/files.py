"""Writing files and folders so that a reader sees the old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a free path with `target`'s suffix; the file or folder made there becomes `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".partial-{secrets.token_hex(6)}{target.suffix}")
    try:
        yield draft
        if draft.is_dir() and target.is_dir():
            # No system renames a folder over a full one, so the old one steps aside first.
            old = draft.with_name(f"{draft.name}-old")
            target.rename(old)
            draft.rename(target)
            _remove(old)
        else:
            draft.replace(target)
    finally:
        _remove(draft)


def sweep(folder: Path, before: float) -> None:
    """Remove the drafts that killed runs left in `folder`. A newer one may be a living run's."""
    for draft in folder.glob(".partial-" + "[0-9a-f]" * 12 + "*"):
        with suppress(FileNotFoundError):
            if draft.lstat().st_mtime < before:
                _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()
