"""What a run of steps keeps on the card."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.device import torch_device
from fewsplat.kernels.gpu import uploaded
from fewsplat.kernels.memory import padded
from fewsplat.train.table import Table


@dataclass(frozen=True, eq=False)
class Order:
    """What differs from step to step. The tensors are refilled in place, so that one CUDA graph serves all steps."""

    size: tuple[int, int]  # the photo's width and height
    photo: Tensor  # (1,) int64
    time: Tensor  # (1,), as are the weights and rates
    noise: Tensor  # (3,) a random colour
    colour_weight: Tensor  # 1 / (3 x the pixels kept)
    depth_weight: Tensor  # for each verified pixel
    rates: dict[str, Tensor]
    arrays: dict[str, Tensor]  # the view's "colour" and "depth", and what the links' `arrays` give for it


class Card:
    """A `Table`'s columns under the same names, and the other arrays that steps change."""

    def __init__(self, table: Table) -> None:
        self._table, self.count, self.capacity = table, table.count, padded(table.count)
        self.columns = {name: uploaded(column[:, : self.capacity]) for name, column in table.columns.items()}
        self._states: list[tuple[Array, Tensor]] = []
        self._marked: list[Tensor] = []

    def __getitem__(self, name: str) -> Tensor:
        return self.columns[name]

    def column(self, name: str, width: int) -> Tensor:
        """The column of that name, made of zeros if it is new."""
        if name not in self.columns:
            self.columns[name] = torch.zeros(width, self.capacity, dtype=torch.float32, device=torch_device())
        return self.columns[name]

    def state(self, array: Array) -> Tensor:
        """A float32 copy that is written back to `array` in the end. Ask before the first step."""
        self._states.append((array, uploaded(array, torch.float32)))
        return self._states[-1][1]

    def _tensors(self) -> list[Tensor]:
        return [*(tensor for _, tensor in self._states), *self.columns.values()]

    def mark(self) -> None:
        """Remember everything as it is now."""
        self._marked.clear()
        self._marked += [tensor.clone() for tensor in self._tensors()]

    def rewind(self) -> None:
        """Go back to the mark."""
        for tensor in self._tensors()[len(self._marked) :]:
            tensor.zero_()
        for tensor, marked in zip(self._tensors(), self._marked, strict=False):
            tensor.copy_(marked)

    def write_back(self) -> None:
        for name, column in self.columns.items():
            self._table.column(name, len(column))[:, : self.capacity] = column.cpu().numpy()
        for array, tensor in self._states:
            array[:] = tensor.cpu().numpy()
