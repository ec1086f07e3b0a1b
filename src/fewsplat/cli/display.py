"""Messages and progress bars."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from fewsplat.runtime.errors import printable
from fewsplat.runtime.progress import listener


class _Messages(logging.Handler):
    def __init__(self, console: Console) -> None:
        super().__init__()
        self._console = console

    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = ("Warning: " if warning else "") + printable(record.getMessage())
        self._console.out(text, style="yellow" if warning else None, highlight=False)


@contextmanager
def display() -> Iterator[None]:
    """Messages go to standard output, so that an error is the only line on standard error."""
    console, tasks = Console(), dict[str, TaskID]()
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    bars = Progress(*columns, console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal)

    def tell(label: str, done: int, total: int) -> None:
        if label not in tasks:
            tasks[label] = bars.add_task(label)
        bars.update(tasks[label], completed=done, total=total)
        if done == total:
            bars.remove_task(tasks.pop(label))

    logger, handler, token = logging.getLogger("fewsplat"), _Messages(console), listener.set(tell)
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        with bars:
            yield
    finally:
        logger.removeHandler(handler)
        listener.reset(token)
