"""Files of trained weights: safetensors, with the model's name in the header."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from fewsplat.depth.completion.settings import Model
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing

SHIPPED = Path(__file__).with_name("compact.safetensors")
_KEY, _VERSION = "fewsplat-completion", 1


@dataclass(frozen=True, eq=False)
class Weights:
    model: Model
    tensors: dict[str, Array]
    foundation: str = ""
    run: str = ""  # in a checkpoint, what was being trained


def write_weights(path: Path, weights: Weights) -> None:
    header = {"version": _VERSION, "model": weights.model, "foundation": weights.foundation, "run": weights.run}
    with replacing(path) as draft:
        draft.write_bytes(save(weights.tensors, {_KEY: json.dumps(header)}))


def read_weights(path: Path) -> Weights:
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if header.get("version") != _VERSION or header["model"] not in get_args(Model):
                raise ValueError("it is not a completion network of this version")
            tensors = {name: file.get_tensor(name).astype(np.float32) for name in file.keys()}  # noqa: SIM118
        if not all(np.isfinite(values).all() for values in tensors.values()):
            raise ValueError("some weights are not finite")
        return Weights(header["model"], tensors, header["foundation"], header["run"])
    except (OSError, SafetensorError, ValueError, KeyError) as error:
        raise InputError(f"{path} cannot be used ({error}); give a file that train-completion wrote") from error
