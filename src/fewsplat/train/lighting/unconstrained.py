"""The original CD-GS, as a baseline: any of its four networks may explain any of a photo."""

from typing import ClassVar, NoReturn

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.harmonics import DC
from fewsplat.raster.inputs import Frustum, Splats
from fewsplat.scene.lighting import networks
from fewsplat.scene.lighting.light import Light, Lighting
from fewsplat.scene.lighting.networks import BRANCHES, CODE, FEATURES
from fewsplat.scene.lighting.relight import unblended
from fewsplat.train.adam import PhotoValues
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.residual import transients
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

CODE_PACE = 10  # a code's step over a weight's, since it takes one only when its photo comes up


class Unconstrained:
    """Its table column is "features"."""

    rates: ClassVar = {"features": (0.025, 0.008), "lights": (0.004, 0.001)}

    def __init__(self, collection: Collection, seed: int) -> None:
        self._collection, self._networks = collection, networks.Networks()
        self.parameters = PhotoValues(len(collection.photos), BRANCHES * CODE)
        self._weights, random = PhotoValues(1, BRANCHES * networks.WEIGHTS), np.random.default_rng(seed)
        self._weights.values[0] = networks.initial_weights(random).ravel()
        self.parameters.values[:] = random.normal(0, 0.3, self.parameters.values.shape)
        self.state = {"networks": self._weights.state}
        self.rate = 0.0

    def start(self, table: Table) -> None:
        """Its lights start at random."""

    def dress(self, table: Table, first: int, backdrop: bool = False) -> None:
        colours = (0.5 + DC * table["base"][:, first : table.count]).clip(0.02, 0.98)
        reflectance = table.column("features", BRANCHES * FEATURES)[-FEATURES:]
        reflectance[:3, first : table.count] = np.log(colours / (1 - colours))

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats:
        self._photo, weights = view.photo, self._weights.values.reshape(BRANCHES, -1)
        inputs = self.parameters.values[view.photo], table["features"], table["means"][:, : table.count]
        outputs = self._networks.forward(weights, *inputs, frustum.camera)
        return Splats(table["means"], table["quats"], table["scales"], table["opacities"], outputs)

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        d_weights, d_codes, d_features = self._networks.backward(d_splats.features, seen)
        self._weights.update(0, d_weights.ravel(), self.rate)
        self.parameters.update(self._photo, d_codes, CODE_PACE * self.rate)
        return d_splats._asdict() | {"features": d_features}, np.zeros(3)

    def gpu(self, card: object) -> NoReturn:
        raise TypeError("`train_lit` keeps the baseline on the CPU")

    def shade(self, surface: Array, photo: int) -> Array:
        return np.minimum(networks.combine(surface), 1)

    def shade_backward(self, surface: Array, photo: int, d_colour: Array, d_surface: Array) -> None:
        networks.combine_backward(surface, d_colour, d_surface)

    def review(self, trainer: Trainer, views: list[View], progress: float) -> None:
        """Mark transients, once the networks have had time to learn the lights."""
        c = self._collection
        for view in views if progress > 0.2 else ():
            image = trainer.draw(view)[1][:, : view.camera.height, : view.camera.width]
            c.transient(view.photo)[:] = transients(c, view.photo, image, self.shade(unblended(image), view.photo))

    def lighting(self, table: Table, solid: int) -> Lighting:
        lights = tuple(map(Light, self.parameters.values.copy(), self._collection.sky_maps))
        weights = self._weights.values.reshape(BRANCHES, -1).astype(np.float32)
        return Lighting(table.rows("features").copy(), lights, self._collection.compass, weights)
