"""Named arrays and a JSON description in one safetensors file, with a format version."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from safetensors import SafetensorError, safe_open

from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing

_NAMES = {
    dtype: "BOOL" if dtype.kind == "b" else f"{dtype.kind.upper()}{8 * dtype.itemsize}"
    for dtype in map(np.dtype, ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"])
}
_DTYPES = {name: dtype for dtype, name in _NAMES.items()}


def write_tensors(path: Path, version: int, arrays: dict[str, npt.NDArray[Any]], description: Any) -> None:
    """Array by array: the library's writers hold two more copies, or make a file that only its owner can read."""
    arrays = {name: np.atleast_1d(array) for name, array in arrays.items()}
    arrays["description"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    names = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name))  # the widest first, so that all are aligned
    header: dict[str, Any] = {"__metadata__": {"format_version": str(version)}}
    end = 0
    for name in names:
        array, start, end = arrays[name], end, end + arrays[name].nbytes
        header[name] = {"dtype": _NAMES[array.dtype], "shape": array.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as draft, draft.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.writelines(np.ravel(arrays[name]).data for name in names)


def read_tensors(path: Path, newest: int) -> tuple[dict[str, npt.NDArray[Any]], Any]:
    """The arrays and the description of a file whose version is at most `newest`.

    The library checks the header against the file. numpy then reads the arrays, in a fraction of the library's time.
    """
    try:
        with safe_open(path, "np"), path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            version = int(header.pop("__metadata__")["format_version"])
            if version > newest:
                raise InputError(
                    f"{path} has format version {version} and this fewsplat reads up to {newest}; upgrade it"
                )
            arrays = {
                name: np.fromfile(file, _DTYPES[entry["dtype"]], math.prod(entry["shape"])).reshape(entry["shape"])
                for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"])
            }
        return arrays, json.loads(arrays.pop("description").tobytes())
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged or was not written by fewsplat ({error}); fit it again") from error
