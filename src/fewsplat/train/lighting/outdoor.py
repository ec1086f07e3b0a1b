"""The model with priors: reflectance and normals belong to the Gaussians, a sun and a sky to each photo."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fewsplat.depth.prior import UNKNOWN, VERIFIED
from fewsplat.geometry.arrays import Array
from fewsplat.raster.cpu.rasteriser import Buffers, Rasteriser
from fewsplat.raster.harmonics import DC
from fewsplat.raster.inputs import Frustum, Splats, as_column
from fewsplat.runtime.errors import InputError
from fewsplat.scene.lighting import shading
from fewsplat.scene.lighting.light import Light, Lighting
from fewsplat.scene.lighting.shading import BLACK, CLUTTER, DIRECTION, LEAN, NORMAL, OPENNESS, SKY, SUN, TINT, VALUES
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

if TYPE_CHECKING:
    from fewsplat.train.gpu.card import Card
    from fewsplat.train.gpu.links import GpuAppearance

HOLD = 0.06  # the share of the way back to stereo's normal, and to an open sky, that a step takes
COLUMNS = "reflectance", "normal", "openness", "clutter"
_WIDE_UNTIL, _AIMED_UNTIL = 0.3, 0.6  # the shares of a run after which the suns move little, and not at all
MOST_PAIRS = 10**9  # of a photo and a seeded Gaussian; each has a visibility of four bytes
_SUNS = 16  # whose shadows are cast at once
_SIGHTINGS = 1 << 19  # pairs of a photo and a Gaussian whose colours are in memory at once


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
        photos = len(self._collection.photos)
        if photos * table.count > MOST_PAIRS:
            raise InputError(
                f"{photos} photos times {table.count:,} Gaussians is over {MOST_PAIRS:,}, the most shadow values "
                "that --lighting outdoor keeps; choose fewer photos with --views, or a smaller --size"
            )
        shadows, points = Shadows(shapes(table), table.count, most=solve.CASTERS), table.rows("means").T
        surface = np.vstack([0 * points, table.rows("anchor").T, np.ones_like(points)])
        surface[CLUTTER], sure = 0, table.rows("clutter")[:, 0] < 0.5
        # Passers-by are not yet known, but stereo verifies none of them.
        survey, gains = self._survey(table, VERIFIED), self._collection.log_gains
        self.parameters.values[:] = survey.lights(points[:, sure], surface[:, sure], shadows, gains)

    def dress(self, table: Table, first: int, backdrop: bool = False) -> None:
        """Fill this model's columns for the Gaussians from `first` on."""
        new, lights = slice(first, table.count), self.parameters.values
        table.column("normal", 3)[:, new], table.column("openness", 1)[:, new] = table["anchor"][:, new], 1
        visibility, shadows = table.column("visibility", len(lights)), Shadows(shapes(table), table.count)
        points, normals = (as_column(table.rows(name)[new]) for name in ("means", "normal"))
        for row, cast in zip(visibility, self._cast(shadows, points, normals), strict=True):
            row[new] = cast[: table.count - first]
        survey, reflectance = self._survey(table), table.column("reflectance", 3)
        typical = np.exp(np.log(lights[:, SKY] + 0.4 * lights[:, SUN] + 1e-4).mean(axis=0))[:, None]
        batch = _SIGHTINGS // len(lights)
        for start in range(first, table.count, batch):
            some = slice(start, min(start + batch, table.count))
            colours, detail = survey.colours(table["means"][:, some])
            surface = np.vstack([table[name][:, some] for name in COLUMNS])
            agreed, visibility[:, some] = separate(colours, detail**2, surface, visibility[:, some], lights)
            own = shading.to_linear(0.5 + DC * table["base"][:, some]) / typical
            linear = np.where(detail.any(axis=0) & (not backdrop), agreed, own)
            reflectance[:, some] = shading.to_srgb(linear).clip(0, 1)

    def _cast(self, shadows: Shadows, points: Array, normals: Array) -> Iterator[Array]:
        """Each photo's visibility in turn, so that the table's is the only copy of them all."""
        for first in range(0, len(self.parameters.values), _SUNS):
            yield from shadows(self.parameters.values[first : first + _SUNS, DIRECTION], points, normals)

    def _survey(self, table: Table, trust: int = UNKNOWN) -> Survey:
        rasteriser, c = Rasteriser(), self._collection
        depths = [
            np.where(c.usable(index) & (prior.trust >= trust), drawn_depth(rasteriser, table, photo.camera), 0)
            for index, (photo, prior) in enumerate(zip(c.photos, c.priors, strict=True))
        ]
        return Survey(c.photos, depths, c.compass)

    def forward(self, table: Table, view: View, frustum: Frustum) -> Splats:
        features, live = self._buffer("features", shading.CHANNELS, table.capacity), np.s_[:, : table.count]
        parts = *(table[name] for name in COLUMNS), table["visibility"][view.photo, None]
        np.concatenate([part[live] for part in parts], out=features[live])
        return shapes(table)._replace(features=features)

    def backward(self, table: Table, d_splats: Splats, seen: Array) -> tuple[dict[str, Array], Array]:
        hold(table)
        return gradients(d_splats), np.zeros(3)

    def gpu(self, card: "Card") -> "GpuAppearance":
        from fewsplat.train.lighting.gpu import GpuOutdoor

        return GpuOutdoor()

    def shade(self, surface: Array, photo: int) -> Array:
        return shading.shade(surface, self.parameters.values[photo])

    def shade_backward(self, surface: Array, photo: int, d_colour: Array, d_surface: Array) -> None:
        light = self.parameters.values[photo]
        step_light(
            self.parameters, photo, light, shading.shade_backward(surface, light, d_colour, d_surface), self.rate
        )

    def review(self, trainer: Trainer, views: list[View], progress: float) -> None:
        """Cast each sun's shadows anew, and see what is left over."""
        table, c, lights = trainer.table, self._collection, self.parameters.values
        shadows = Shadows(shapes(table), table.count)
        if 0 < progress < _AIMED_UNTIL:
            self._aim(trainer, views, shadows, solve.WIDE if progress < _WIDE_UNTIL else solve.CLOSE)
        casts = self._cast(shadows, table["means"], table["normal"])
        for view, light, cast in zip(views, lights, casts, strict=True):
            table["visibility"][view.photo] = cast
            residual = Residual(c, view.photo, trainer.poses.camera(view.photo), trainer.draw(view)[1], light)
            c.transient(view.photo)[:] = residual.transient
            residual.correct(table["visibility"][view.photo], table.rows("means").T)

    def _aim(self, trainer: Trainer, views: list[View], shadows: Shadows, search: solve.Search) -> None:
        """The first suns came from rough shadows of unsettled surfaces, before the passers-by were known."""
        c, rough = self._collection, Shadows(shapes(trainer.table), trainer.table.count, most=solve.CASTERS)
        lean = solve.usual_lean(self.parameters.values, c.compass)
        for view, photo, light in zip(views, c.photos, self.parameters.values, strict=True):
            camera, usable = trainer.poses.camera(view.photo), c.usable(view.photo)
            samples = solve.Samples.of(trainer.draw(view)[1], camera, photo.pixels, usable)
            if samples.points.shape[1] >= solve.FEWEST:
                light[DIRECTION] = solve.aim_sun(samples, (rough, shadows), c.compass, light[DIRECTION], lean, search)

    def lighting(self, table: Table, solid: int) -> Lighting:
        """What the scene stores, if the first `solid` Gaussians are not backdrop."""
        casts = self._cast(Shadows(shapes(table), solid), table["means"], table["normal"])
        corrections = (np.rint(100 * d[:solid]).astype(np.int8) for d in map(np.subtract, table["visibility"], casts))
        lights = map(Light, self.parameters.values.copy(), self._collection.sky_maps, corrections)
        surface = np.hstack([table.rows(name) for name in COLUMNS])
        surface[:, :3] = surface[:, :3].clip(0, 1)
        return Lighting(surface, tuple(lights), self._collection.compass)


# These take a table and arrays, or a card and tensors.


def shapes(table: Any) -> Splats:
    return Splats._make(table[name] for name in (*Splats._fields[:4], "base"))


def hold(table: Any) -> None:
    """Keep the surface near what is known of it."""
    reflectance, normal, openness, anchor = (table[name][:, : table.count] for name in (*COLUMNS[:3], "anchor"))
    reflectance[:] = reflectance.clip(0, 1)
    normal += HOLD * (anchor - normal)
    openness += HOLD * (1 - openness)


def gradients(d_splats: Splats) -> dict[str, Any]:
    """Those of the trained columns."""
    named = d_splats._asdict()
    d = named.pop("features")
    return named | {"reflectance": d[:NORMAL], "normal": d[NORMAL:OPENNESS], "openness": d[OPENNESS:CLUTTER]}


def step_light(lights: Any, photo: Any, light: Any, gradient: Any, rate: Any) -> None:
    """Adam on one photo's `light` among all `lights`. Its sun's direction is searched for instead."""
    pace = 0 * light
    pace[SUN] = pace[SKY] = light[SKY] + 0.5 * light[SUN] + 1e-3
    for part, share in (LEAN, 1), (BLACK, 0.15), (TINT, 3):
        pace[part] += share
    lights.update(photo, gradient, rate * pace)
    solve.constrain(lights.values)
    # The typical black level is 0, and one faded photo does not shift the rest.
    lights.values[:, BLACK] -= lights.values[:, BLACK].clip(-0.01, 0.01).mean(0)
