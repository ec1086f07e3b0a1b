"""Named arrays and a JSON description in one safetensors file, with a format version."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from safetensors import SafetensorError, safe_open

from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing


def write_tensors(path: Path, version: int, arrays: dict[str, npt.NDArray[Any]], description: Any) -> None:
    """Array by array: the library's writers hold two more copies, or make a file that only its owner can read."""
    arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))  # the widest first, so that all are aligned
    header: dict[str, Any] = {"__metadata__": {"format_version": str(version)}}
    end = 0
    for name in names:
        array, start, end = arrays[name], end, end + arrays[name].nbytes
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(np.ravel(arrays[name]).data for name in names)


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
