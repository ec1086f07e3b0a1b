"""The outdoor model's links on the card. Their maths is that of `outdoor`, `composition` and `formulas`."""

from functools import cache, partial

import torch
import triton.language as tl
from torch import Tensor

from fewsplat.geometry.arrays import Array
from fewsplat.kernels.gpu import Block, Pointer, gpu_kernel, programs, scalars
from fewsplat.raster.gpu.layout import chunk, set_rows, vector
from fewsplat.raster.inputs import Splats
from fewsplat.scene.lighting.formulas import Surface, light_values, shaded, shaded_backward
from fewsplat.scene.lighting.shading import NORMAL, OPENNESS, VALUES
from fewsplat.train.adam import PhotoValues
from fewsplat.train.gpu.adam import GpuPhotoValues
from fewsplat.train.gpu.card import Card, Order
from fewsplat.train.gpu.links import GpuAppearance, GpuComposition
from fewsplat.train.lighting import outdoor
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.composition import Matte, layers
from fewsplat.train.view import View

_PIXELS = 256  # in one program


def _surface(planes: Pointer, pixels: Block, i: Block, exists: Block) -> Surface:
    normals, shares = (planes + NORMAL * pixels, pixels, 1), (planes + OPENNESS * pixels, pixels, 1)
    return vector((planes, pixels, 1), i, exists), vector(normals, i, exists), vector(shares, i, exists)


@gpu_kernel()
def _shade(surface: Pointer, pixels: int, light: Pointer, colour: Pointer) -> None:
    i, exists = chunk(pixels, _PIXELS)
    result = shaded(_surface(surface, pixels, i, exists), light_values(scalars(light, VALUES)))
    set_rows((colour, pixels, 1), i, exists, exists, result)


@gpu_kernel()
def _shade_backward(
    surface: Pointer, pixels: int, light: Pointer, d_colour: Pointer, d_surface: Pointer, d_light: Pointer
) -> None:
    i, exists = chunk(pixels, _PIXELS)
    upstream = vector((d_colour, pixels, 1), i, exists)
    d_channels, d_values = shaded_backward(
        _surface(surface, pixels, i, exists), light_values(scalars(light, VALUES)), upstream
    )
    set_rows((d_surface, pixels, 1), i, exists, exists, d_channels)
    for k in tl.static_range(len(d_values)):
        tl.store(d_light + tl.program_id(0) * VALUES + k, tl.sum(d_values[k], 0))


class GpuOutdoor(GpuAppearance):
    def forward(self, table: Card, order: Order, frustum: Tensor) -> Splats:
        parts = *(table[name] for name in outdoor.COLUMNS), table["visibility"].index_select(0, order.photo)
        return outdoor.shapes(table)._replace(features=torch.cat(parts))

    def backward(self, table: Card, order: Order, d_splats: Splats, seen: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        outdoor.hold(table)
        return outdoor.gradients(d_splats), d_splats.means.new_zeros(3)


class GpuLitComposition(GpuComposition):
    def __init__(self, card: Card, parameters: PhotoValues, collection: Collection) -> None:
        self._lights, self._layers = GpuPhotoValues(card, parameters), cache(partial(layers, collection))

    def arrays(self, view: View) -> dict[str, Array]:
        return {"layers": self._layers(view)}

    def forward(self, image: Tensor, order: Order) -> Tensor:
        self._light, self._rate = self._lights.values.index_select(0, order.photo)[0], order.rates["lights"]
        self._matte = Matte(self, order.photo, image, order.arrays["layers"], order.noise)
        return self._matte.colour

    def backward(self, order: Order, d_image: Tensor) -> None:
        self._matte.backward(d_image, order.colour_weight)

    def shade(self, surface: Tensor, photo: Tensor) -> Tensor:
        colour, pixels = torch.empty_like(surface[:3]), surface[0].numel()
        _shade(programs(pixels, _PIXELS), surface, pixels, self._light, colour)
        return colour

    def shade_backward(self, surface: Tensor, photo: Tensor, d_colour: Tensor, d_surface: Tensor) -> None:
        pixels = surface[0].numel()
        d_light = surface.new_zeros(programs(pixels, _PIXELS), VALUES)
        _shade_backward(len(d_light), surface, pixels, self._light, d_colour, d_surface, d_light)
        outdoor.step_light(self._lights, photo, self._light, d_light.sum(0), self._rate)
