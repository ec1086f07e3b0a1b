"""What a run took and what it warned of, for its report."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Self, TypeVar

T = TypeVar("T")


def replayed(result: T, warnings: Iterable[str]) -> T:
    """The result of work done in another run or on another machine, after saying again what it warned of."""
    for warning in warnings:
        logging.getLogger(__name__).warning("%s", warning)
    return result


class Journal(logging.Handler):
    """While entered, it collects the package's warnings."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.seconds: dict[str, float] = {}
        self.warnings: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.warnings.append(record.getMessage())
        # Having a handler at all turns off logging's own fallback, which programs without one rely on.
        handlers = logging.getLogger("fewsplat").handlers + logging.root.handlers
        if handlers[0] is self and all(isinstance(each, Journal) for each in handlers) and logging.lastResort:
            logging.lastResort.handle(record)

    def __enter__(self) -> Self:
        logging.getLogger("fewsplat").addHandler(self)
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("fewsplat").removeHandler(self)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - start, 4)
