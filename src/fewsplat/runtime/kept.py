"""The finished jobs of a long stage, kept on disk so that a stage that is cut short goes on from them.

A stage is deterministic: from the same inputs it makes the same calls of `kept` with the same jobs. A result is
therefore known by the number of its call and of its job, and nothing is hashed.
"""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import TypeVar

from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal, replayed
from fewsplat.runtime.records import read_record, write_record

log = logging.getLogger(__name__)

A = TypeVar("A")
B = TypeVar("B")

UNKEPT_SECONDS = 5.0
"""The start of a stage is not kept, so that a short one writes nothing."""


@dataclass(frozen=True)
class _Stage:
    prefix: Path
    journal: Journal
    start: float = field(default_factory=time.monotonic)
    calls: Iterator[int] = field(default_factory=count)


_stage: ContextVar[_Stage | None] = ContextVar("stage", default=None)


def kept(
    work: Callable[[Sequence[A]], Iterator[B]], jobs: Sequence[A], *kinds: type, in_parts: bool = False
) -> Iterator[B]:
    """`work(jobs)`, which gives a result for each job in turn, without doing again what a killed run had finished.

    Results are `records`, of the dataclasses in `kinds`. A job may be skipped, so it must change nothing that later
    results depend on. Within a job, `kept` keeps nothing, unless the job is `in_parts`: it is then a stage of its own.
    """
    if (stage := _stage.get()) is None:
        return work(jobs)
    call = next(stage.calls)
    files = [Path(f"{stage.prefix}-{call}-{job}.safetensors") for job in range(len(jobs))]
    found = [file.exists() for file in files]
    fresh = work([job for job, there in zip(jobs, found, strict=True) if not there])

    def result(job: A, file: Path, there: bool) -> B:
        if there:
            with suppress(InputError, FileNotFoundError):  # damaged, or cleared away by another run
                return replayed(*read_record(file, kinds))
        earlier = len(stage.journal.warnings)
        with _entered(_Stage(file.with_suffix(""), stage.journal) if in_parts else None):
            value = next(work([job]) if there else fresh)
        if time.monotonic() - stage.start >= UNKEPT_SECONDS:
            write_record(file, (value, stage.journal.warnings[earlier:]))
            if in_parts:
                clear(file.parent, file.stem)
        return value

    return map(result, jobs, files, found)


def once(work: Callable[[], B], *kinds: type, in_parts: bool = False) -> B:
    """`kept`, for a single job."""
    return next(kept(lambda jobs: (work() for _ in jobs), [None], *kinds, in_parts=in_parts))


@contextmanager
def keeping(folder: Path, name: str, key: str, journal: Journal) -> Iterator[None]:
    """Run a stage whose `key` changes with its inputs. Its jobs are kept in `folder` until it has finished."""
    if any_kept(folder, name, key):
        log.info("Going on with the %s of the last run", name)
    with _entered(_Stage(folder / f"{name}-{key}", journal)):
        yield
    clear(folder, name)


def any_kept(folder: Path, name: str, key: str) -> bool:
    return any(folder.glob(f"{name}-{key}-*"))


def clear(folder: Path, name: str) -> None:
    """Remove a stage's jobs."""
    for file in folder.glob(f"{name}-*.safetensors"):
        file.unlink(missing_ok=True)


@contextmanager
def _entered(stage: _Stage | None) -> Iterator[None]:
    token = _stage.set(stage)
    try:
        yield
    finally:
        _stage.reset(token)
