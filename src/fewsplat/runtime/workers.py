"""Independent jobs: a plain loop on this machine, or tasks on the Ray cluster that the run was given."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from fewsplat.runtime.errors import missing_extra

A = TypeVar("A")
B = TypeVar("B")

_map: ContextVar[Callable[..., Iterator[Any]]] = ContextVar("map", default=map)


def spread(function: Callable[[A], B], jobs: Iterable[A]) -> Iterator[B]:
    """`map(function, jobs)`: in order, and taking jobs only a bounded way ahead of the results.

    `function` is a module's own, or a `functools.partial` of one, whose arguments then travel only once. Jobs and
    results are plain data: arrays, numbers, text, and dataclasses and containers of them. A job may run twice and on
    another machine, so it must not change its arguments, nor count on the input's files. What it logs as a warning
    and raises as an `InputError` arrives here as if it had run here.
    """
    return _map.get()(function, jobs)


@contextmanager
def cluster(address: str, gpu: bool, around: Callable[[], AbstractContextManager[None]]) -> Iterator[None]:
    """While entered, `spread` goes over the Ray cluster at `address`.

    Each job there is given a GPU if `gpu`, and runs within `around()`.
    """
    try:
        from fewsplat.runtime.ray_cluster import connected
    except ModuleNotFoundError as error:
        raise missing_extra("--ray", "ray", error) from error
    with connected(address, gpu, around) as remote_map:
        token = _map.set(remote_map)
        try:
            yield
        finally:
            _map.reset(token)
