"""A trainer's whole state in one file, so that a run can go on exactly where it stopped."""

import logging
from pathlib import Path

import numpy as np

from fewsplat.runtime.tensors import read_tensors, write_tensors
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table

FORMAT_VERSION = 1
_COLUMN = "column."


def save_checkpoint(path: Path, trainer: Trainer) -> None:
    table = trainer.table
    arrays = {_COLUMN + name: column[:, : table.count] for name, column in table.columns.items()}
    arrays |= {"poses": trainer.poses.parameters.state, "composition": trainer.composition.parameters.state}
    arrays |= {"losses": np.array(trainer.losses)} | trainer.extras
    write_tensors(path, FORMAT_VERSION, arrays, {"random": trainer.random.bit_generator.state})


def resume(path: Path | None, trainer: Trainer) -> bool:
    """Put a saved state into a trainer that was made for the same photos and settings; false if there is none."""
    if not (path and path.exists()):
        return False
    arrays, about = read_tensors(path, FORMAT_VERSION)
    trainer.table = Table()
    trainer.table.append({name[len(_COLUMN) :]: v.T for name, v in arrays.items() if name.startswith(_COLUMN)})
    trainer.poses.parameters.state[:] = arrays["poses"]
    trainer.composition.parameters.state[:] = arrays["composition"]
    for name, values in trainer.extras.items():
        values[:] = arrays[name]
    trainer.losses = arrays["losses"].tolist()
    trainer.random.bit_generator.state = about["random"]
    logging.getLogger(__name__).info("Resuming from step %d", len(trainer.losses))
    return True
