"""`~` in paths. Python leaves it alone, and so do shells in `--output=~/x`."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def expanded(value: Any) -> Any:
    """`value`, with the home folder in place of `~` if it is a path that starts there."""
    in_home = isinstance(value, str | Path) and Path(value).parts[:1] == ("~",)
    return type(value)(Path(value).expanduser()) if in_home else value


def expanding(function: Callable[P, T]) -> Callable[P, T]:
    """For a function that users call: each argument is `expanded`."""

    @wraps(function)
    def call(*arguments: Any, **options: Any) -> T:
        return function(*map(expanded, arguments), **{name: expanded(value) for name, value in options.items()})

    return call
