"""Work on several photos at once, within one process."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numba

T = TypeVar("T")


def thread_count() -> int:
    """The cores this process may use, or `NUMBA_NUM_THREADS`."""
    return int(numba.config.NUMBA_NUM_THREADS)


def threaded(function: Callable[..., T], *arguments: Iterable[Any], most: int | None = None) -> Iterator[T]:
    """`map` on a thread for each core. `most` caps the threads, where a call holds much memory."""
    with ThreadPoolExecutor(min(thread_count(), most or thread_count())) as pool:
        yield from pool.map(function, *arguments)


def overlap(finish: Callable[[T], object], items: Iterable[T]) -> None:
    """Call `finish` on each item in turn, on another thread, while this one makes the next."""
    with ThreadPoolExecutor(1) as helper:
        latest: Future[object] = helper.submit(lambda: None)
        for item in items:
            latest.result()
            latest = helper.submit(finish, item)
        latest.result()
