"""The GPU forms of `train.links`.

`forward` and `backward` are recorded once in a CUDA graph and replayed. They may launch kernels and use torch, but
never read a tensor's value or upload one, and all that varies between steps must come from the `Order`.
"""

from typing import Protocol

from torch import Tensor

from fewsplat.geometry.arrays import Array
from fewsplat.raster.inputs import Splats
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.view import View


class _Link(Protocol):
    def arrays(self, view: View) -> dict[str, Array]:
        """What it needs in `Order.arrays` for this view. Each array object is uploaded once."""
        return {}


class GpuAppearance(_Link, Protocol):
    def forward(self, table: Card, order: Order, frustum: Tensor) -> Splats: ...

    def backward(self, table: Card, order: Order, d_splats: Splats, seen: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        """It may `descend` a column itself, and then gives no gradient for it."""
        ...


class GpuComposition(_Link, Protocol):
    def forward(self, image: Tensor, order: Order) -> Tensor: ...

    def backward(self, order: Order, d_image: Tensor) -> None: ...
