"""Long loops announce themselves here; whoever displays progress listens."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

listener: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)
"""Called with (label, items done, items in all)."""


def track(items: Iterable[T], label: str, total: int) -> Iterator[T]:
    """Iterate over `items`, telling the listener of each one finished."""
    tell = listener.get() or (lambda *_: None)
    tell(label, 0, total)
    for done, item in enumerate(items, 1):
        yield item
        tell(label, done, total)
