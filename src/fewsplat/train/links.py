"""The replaceable links of a training step.

    table --Appearance--> splats --rasteriser--> planes --Composition--> colour --losses

Motion and lighting change the first link and the third; the step knows only these two protocols.
"""

from typing import TYPE_CHECKING, Protocol

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.train.adam import PhotoValues
from fewsplat.train.table import Table
from fewsplat.train.view import View

if TYPE_CHECKING:
    from fewsplat.train.gpu.card import Card
    from fewsplat.train.gpu.links import GpuAppearance, GpuComposition


class Appearance(Protocol):
    """Turns stored parameters into the Gaussians of one view."""

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats: ...

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        """The gradients of the table's columns, by name, and of the camera's centre."""
        ...

    def gpu(self, card: "Card") -> "GpuAppearance":
        """The same link, for a run of steps on the GPU."""
        ...


class Composition(Protocol):
    """Turns blended planes into the colours that a photo should have."""

    parameters: PhotoValues

    def forward(self, image: Array, view: View, random: np.random.Generator) -> Array: ...

    def backward(self, view: View, d_image: Array) -> None:
        """Step its own parameters, and turn the colours' gradient, in the first three planes, into the image's."""
        ...

    def gpu(self, card: "Card") -> "GpuComposition":
        """The same link, for a run of steps on the GPU."""
        ...
