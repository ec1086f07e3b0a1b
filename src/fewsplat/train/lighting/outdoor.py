"""The model with priors: reflectance and normals belong to the Gaussians, a sun and a sky to each photo."""

from typing import ClassVar

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.raster.cpu.rasteriser import Buffers, Rasteriser
from fewsplat.raster.harmonics import DC
from fewsplat.raster.inputs import Frustum, Splats, as_column
from fewsplat.scene.lighting import shading
from fewsplat.scene.lighting.light import Light, Lighting
from fewsplat.scene.lighting.shading import BLACK, CLUTTER, DIRECTION, NORMAL, OPENNESS, SKY, VALUES
from fewsplat.scene.lighting.shadows import Shadows
from fewsplat.train.adam import PhotoValues
from fewsplat.train.lighting import solve
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.residual import Residual
from fewsplat.train.lighting.survey import Survey, separate
from fewsplat.train.seed import drawn_depth
from fewsplat.train.step import Trainer
from fewsplat.train.table import Table
from fewsplat.train.view import View

HOLD = 0.06  # the share of the way back to stereo's normal, and to an open sky, that a step takes
_COLUMNS = "reflectance", "normal", "openness", "clutter"
_SIGHTINGS = 1 << 19  # pairs of a photo and a Gaussian that are in memory at once


class Outdoor:
    """Its table columns are the surface's channels, with a "visibility" for each photo.

    The seeder gives "clutter", and stereo's normal as "anchor".
    """

    rates: ClassVar = {
        "means": (0.2, 0.04),
        "reflectance": (0.012, 0.002),
        "normal": (0.012, 0.006),
        "openness": (0.01, 0.004),
        "lights": (0.02, 0.004),
    }

    def __init__(self, collection: Collection) -> None:
        self._collection, self._buffer = collection, Buffers()
        self.parameters = PhotoValues(len(collection.photos), VALUES)
        self.state: dict[str, Array] = {}
        self.rate = 0.0

    def start(self, table: Table) -> None:
        """Find the lights of a newly seeded table."""
        shadows, points = Shadows(_shape(table), table.count, most=solve.CASTERS), table.rows("means").T
        surface = np.vstack([0 * points, table.rows("anchor").T, np.ones_like(points)])
        surface[CLUTTER], sure = 0, table.rows("clutter")[:, 0] < 0.5
        survey, gains = self._survey(table), self._collection.log_gains
        self.parameters.values[:] = survey.lights(points[:, sure], surface[:, sure], shadows, gains)

    def dress(self, table: Table, first: int, backdrop: bool = False) -> None:
        """Fill this model's columns for the Gaussians from `first` on."""
        new, lights = slice(first, table.count), self.parameters.values
        table.column("normal", 3)[:, new], table.column("openness", 1)[:, new] = table["anchor"][:, new], 1
        visibility, shadows = table.column("visibility", len(lights)), Shadows(_shape(table), table.count)
        points, normals = (as_column(table.rows(name)[new]) for name in ("means", "normal"))
        for line, light in zip(visibility, lights, strict=True):
            line[new] = shadows(light[DIRECTION], points, normals)[: table.count - first]
        survey, reflectance = self._survey(table), table.column("reflectance", 3)
        typical = np.exp(np.log(lights[:, SKY] + 0.4 * lights[:, : SKY.start] + 1e-4).mean(axis=0))[:, None]
        batch = _SIGHTINGS // len(lights)
        for start in range(first, table.count, batch):
            some = slice(start, min(start + batch, table.count))
            colours, detail = survey.colours(table["means"][:, some])
            surface = np.vstack([table[name][:, some] for name in _COLUMNS])
            agreed, visibility[:, some] = separate(colours, detail**2, surface, visibility[:, some], lights)
            own = shading.to_linear(0.5 + DC * table["base"][:, some]) / typical
            reflectance[:, some] = shading.to_srgb(np.where(detail.any(axis=0) & (not backdrop), agreed, own)).clip(
                0, 1
            )

    def _survey(self, table: Table) -> Survey:
        rasteriser, c = Rasteriser(), self._collection
        depths = [
            np.where(c.usable(index), drawn_depth(rasteriser, table, photo.camera), 0)
            for index, photo in enumerate(c.photos)
        ]
        return Survey(c.photos, depths, c.compass)

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats:
        features, live = self._buffer("features", shading.CHANNELS, table.capacity), np.s_[:, : table.count]
        parts = *(table[name] for name in _COLUMNS), table["visibility"][view.photo, None]
        np.concatenate([part[live] for part in parts], out=features[live])
        return _shape(table)._replace(features=features)

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        reflectance, normal, openness, anchor = (
            table[name][:, : table.count] for name in ("reflectance", "normal", "openness", "anchor")
        )
        np.clip(reflectance, 0, 1, out=reflectance)
        normal += np.float32(HOLD) * (anchor - normal)
        openness += np.float32(HOLD) * (1 - openness)
        gradients = d_splats._asdict()
        parts = np.split(gradients.pop("features"), [NORMAL, OPENNESS, CLUTTER])
        return gradients | dict(zip(_COLUMNS[:3], parts, strict=False)), np.zeros(3)

    def shade(self, surface: Array, photo: int) -> Array:
        return shading.shade(surface, self.parameters.values[photo])

    def shade_backward(self, surface: Array, photo: int, d_colour: Array, d_surface: Array) -> None:
        lights = self.parameters.values
        gradient = shading.shade_backward(surface, lights[photo], d_colour, d_surface)
        level = lights[photo, SKY] + 0.5 * lights[photo, : SKY.start] + 1e-3
        self.parameters.update(photo, gradient, self.rate * np.r_[level, level, np.repeat([1, 0.15, 3, 0], 3)])
        solve.constrain(lights[photo])
        lights[:, BLACK] -= np.median(lights[:, BLACK], axis=0)

    def review(self, trainer: Trainer, views: list[View], progress: float) -> None:
        """Cast each sun's shadows anew, and see what is left over."""
        table, c = trainer.table, self._collection
        shadows = Shadows(_shape(table), table.count)
        for view, photo, light in zip(views, c.photos, self.parameters.values, strict=True):
            camera = trainer.poses.camera(view.photo)
            visibility = table["visibility"][view.photo]
            visibility[:] = shadows(light[DIRECTION], table["means"], table["normal"])
            residual = Residual(trainer.draw(view)[1], light, photo.pixels, c.surfaces[view.photo])
            c.transient(view.photo)[:] = residual.transient
            residual.correct(visibility, table.rows("means").T, camera)

    def lighting(self, table: Table, solid: int) -> Lighting:
        """What the scene stores, if the first `solid` Gaussians are not backdrop."""
        shadows, lights = Shadows(_shape(table), solid), []
        for index, values in enumerate(self.parameters.values):
            cast = shadows(values[DIRECTION], table["means"], table["normal"])
            correction = np.rint(100 * (table["visibility"][index] - cast)[:solid]).astype(np.int8)
            lights.append(Light(values.copy(), self._collection.sky_maps[index], correction))
        surface = np.hstack([table.rows(name) for name in _COLUMNS])
        surface[:, :3] = surface[:, :3].clip(0, 1)
        return Lighting(surface, tuple(lights), self._collection.compass)


def _shape(table: Table) -> Splats:
    return Splats._make(table[name] for name in (*Splats._fields[:4], "base"))
