"""Plain data in one safetensors file: arrays, numbers, text, paths, None, and containers and dataclasses of them."""

from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewsplat.runtime.errors import InputError
from fewsplat.runtime.tensors import read_tensors, write_tensors

_VERSION = 1


def write_record(path: Path, value: Any) -> None:
    arrays: dict[str, Any] = {}

    def described(part: Any) -> Any:
        if isinstance(part, np.ndarray | np.generic):
            arrays[name := str(len(arrays))] = part
            return ["array", name, part.shape] if isinstance(part, np.ndarray) else ["number", name]
        if is_dataclass(part):
            return [type(part).__name__, *(described(getattr(part, field.name)) for field in fields(part))]
        if type(part) in (list, tuple, dict):
            return [type(part).__name__, *map(described, part.items() if isinstance(part, dict) else part)]
        if isinstance(part, Path):
            return ["path", str(part)]
        if part is None or isinstance(part, int | float | str):
            return part
        raise TypeError(f"A {type(part).__name__} is not plain data")

    write_tensors(path, _VERSION, arrays, described(value))


def read_record(path: Path, kinds: Iterable[type] = ()) -> Any:
    """Only the dataclasses in `kinds` are made, so a file can run no code."""
    arrays, description = read_tensors(path, _VERSION)
    classes = {kind.__name__: kind for kind in kinds}

    def built(part: Any) -> Any:
        match part:
            case ["array", name, shape]:
                return arrays[name].reshape(shape)
            case ["number", name]:
                return arrays[name][0]
            case ["path", text]:
                return Path(text)
            case ["list" | "tuple" | "dict" as kind, *items]:
                return {"list": list, "tuple": tuple, "dict": dict}[kind](map(built, items))
            case [kind, *items]:
                return classes[kind](*map(built, items))
        return part

    try:
        return built(description)
    except (LookupError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error!r}); delete it") from error
