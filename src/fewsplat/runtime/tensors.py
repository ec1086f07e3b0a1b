"""Named arrays and a JSON description in one safetensors file, with a format version."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing


def write_tensors(path: Path, version: int, arrays: dict[str, npt.NDArray[Any]], description: Any) -> None:
    # The header's metadata is written in no fixed order, so only the version goes there: equal results, equal bytes.
    text = np.frombuffer(json.dumps(description).encode(), np.uint8)
    whole = {name: np.ascontiguousarray(array) for name, array in arrays.items()} | {"description": text}
    with replacing(path) as draft:
        draft.write_bytes(save(whole, {"format_version": str(version)}))


def read_tensors(path: Path, newest: int) -> tuple[dict[str, npt.NDArray[Any]], Any]:
    """The arrays and the description of a file whose version is at most `newest`."""
    try:
        with safe_open(path, "np") as file:
            version = int(file.metadata()["format_version"])
            if version > newest:
                raise InputError(
                    f"{path} has format version {version} and this fewsplat reads up to {newest}; upgrade it"
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        return arrays, json.loads(arrays.pop("description").tobytes())
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or was not written by fewsplat ({error}); fit it again") from error
