"""Lighting's composition link: shade each pixel, put the sky behind, leave transients out."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.cpu.rasteriser import Buffers
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.outdoor import Outdoor
from fewsplat.train.lighting.unconstrained import Unconstrained
from fewsplat.train.view import View

Model = Outdoor | Unconstrained

CLEAR = 0.3  # the loss of a sky pixel that is covered, beyond its error in colour


class LitComposition:
    """Behind the sky's pixels is the photo itself, so that no cloud is a reason for a Gaussian to stay.

    Behind the others is a random colour, so that a surface can only match its photo by being opaque.
    """

    def __init__(self, model: Model, collection: Collection) -> None:
        self.parameters = model.parameters
        self._model, self._collection, self._buffer = model, collection, Buffers()

    def forward(self, image: Array, view: View, random: np.random.Generator) -> Array:
        self._alpha, self._inverse = image[-1], 1 / np.maximum(image[-1], np.float32(0.02))
        self._surface = np.multiply(image[:-2], self._inverse, out=self._buffer("surface", *image[:-2].shape))
        behind, sky = self._buffer("behind", 3, *image.shape[1:]), self._collection.skies[view.photo]
        behind[:] = random.random((3, 1, 1), np.float32)
        pixels = self._collection.photos[view.photo].pixels.transpose(2, 0, 1)
        np.multiply(pixels, np.float32(1 / 255), out=behind[:, : len(sky), : sky.shape[1]], where=sky)
        self._contrast = self._model.shade(self._surface, view.photo)
        self._contrast -= behind
        behind += self._alpha * self._contrast
        return behind

    def backward(self, view: View, d_image: Array) -> None:
        picture, sky = np.s_[: view.camera.height, : view.camera.width], self._collection.skies[view.photo]
        d_image[(slice(3), *picture)] *= ~self._collection.transient(view.photo)
        d_alpha = np.einsum("cyx,cyx->yx", d_image[:3], self._contrast)
        d_alpha[picture] += sky * np.float32(CLEAR / view.kept)
        d_colour = np.multiply(d_image[:3], self._alpha, out=self._contrast)
        d_colour[(slice(3), *picture)] *= ~sky
        self._model.shade_backward(self._surface, view.photo, d_colour, d_image[:-2])
        d_image[:-2] *= self._inverse
        d_image[-1] = d_alpha - np.einsum("cyx,cyx->yx", d_image[:-2], self._surface)
