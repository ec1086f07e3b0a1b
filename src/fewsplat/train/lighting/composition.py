"""Lighting's composition link: shade each pixel, put the sky behind, leave transients out."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.outdoor import Outdoor
from fewsplat.train.lighting.unconstrained import Unconstrained
from fewsplat.train.view import View

if TYPE_CHECKING:
    from fewsplat.train.gpu.card import Card
    from fewsplat.train.gpu.links import GpuComposition

Model = Outdoor | Unconstrained

CLEAR = 0.3  # the loss of a sky pixel that is covered, beyond its error in colour


def layers(collection: Collection, view: View) -> Array:
    """(5, H, W) uint8, padded as the view is: the sky's colour, whether a pixel is sky, and whether it is steady."""
    sky, planes = collection.skies[view.photo], np.zeros((5, *view.colour.shape), np.uint8)
    picture = planes[:, : len(sky), : sky.shape[1]]
    np.multiply(collection.photos[view.photo].pixels.transpose(2, 0, 1), sky, out=picture[:3])
    picture[3], picture[4] = sky, ~collection.transient(view.photo)
    return planes


class Matte:
    """One step's picture, from arrays or from tensors. `shader` has `shade` and `shade_backward`.

    Behind the sky's pixels is the photo itself, so that no cloud is a reason for a Gaussian to stay. Behind the
    others is the random colour `noise`, so that a surface can only match its photo by being opaque.
    """

    def __init__(self, shader: Any, photo: Any, image: Any, layers: Any, noise: Any) -> None:
        self._shader, self._photo, self._sky, self._steady = shader, photo, layers[3] > 0, layers[4] > 0
        self._alpha, self._inverse = image[-1], 1 / image[-1].clip(0.02, None)
        self._surface = image[:-2] * self._inverse
        behind = layers[:3] * np.float32(1 / 255) + ~self._sky * noise[:, None, None]
        self._contrast = shader.shade(self._surface, photo) - behind
        self.colour = behind + self._alpha * self._contrast

    def backward(self, d_image: Any, weight: Any) -> None:
        """`weight` is that of one channel of one pixel in the loss."""
        d_colour, d_surface = d_image[:3] * self._steady, d_image[:-2]
        d_alpha = (d_colour * self._contrast).sum(0) + self._sky * (3 * CLEAR * weight)
        d_colour *= self._alpha * ~self._sky
        self._shader.shade_backward(self._surface, self._photo, d_colour, d_surface)
        d_surface *= self._inverse
        self._surface *= d_surface
        d_image[-1] = d_alpha - self._surface.sum(0)


class LitComposition:
    def __init__(self, model: Model, collection: Collection) -> None:
        self.parameters, self._model, self._collection = model.parameters, model, collection

    def forward(self, image: Array, view: View, random: np.random.Generator) -> Array:
        self._matte = Matte(
            self._model, view.photo, image, layers(self._collection, view), random.random(3, np.float32)
        )
        return self._matte.colour

    def backward(self, view: View, d_image: Array) -> None:
        self._matte.backward(d_image, np.float32(1 / (3 * view.kept)))

    def gpu(self, card: "Card") -> "GpuComposition":
        from fewsplat.train.lighting.gpu import GpuLitComposition

        return GpuLitComposition(card, self.parameters, self._collection)
