"""Seeding for a photo collection: nothing in the sky or on a passer-by, and a normal for each Gaussian."""

import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings
from fewsplat.raster.projection import rotation
from fewsplat.train.backdrop import backdrop
from fewsplat.train.lighting.collection import Collection
from fewsplat.train.lighting.composition import Model
from fewsplat.train.lighting.skyline import sky_votes
from fewsplat.train.seed import Seeder
from fewsplat.train.surfels import Rows, only
from fewsplat.train.table import Table

SKY_SHARE = 0.25  # a point that is sky in more than this share of the photos that frame it is no surface


class LitSeeder(Seeder):
    def __init__(self, collection: Collection, model: Model) -> None:
        super().__init__(collection.photos, collection.priors, collection.log_gains)
        self._collection, self._model = collection, model

    def seed(self) -> Table:
        table = super().seed()
        table.sort()
        self._model.start(table)
        self._model.dress(table, 0)
        return table

    def densify(self, table: Table, index: int, camera: Camera) -> None:
        # Dressing reads every photo, so it waits for the last of a round.
        if index == 0:
            self._dressed = table.count
        super().densify(table, index, camera)
        if index == len(self._collection.photos) - 1 and table.count > self._dressed:
            self._model.dress(table, self._dressed)

    def _rows(self, index: int, camera: Camera, trust: int, wanted: Array) -> Rows:
        plain = super()._rows(index, camera, trust, wanted & self._collection.usable(index))
        rows = {name: values.astype(np.float32) for name, values in plain.items()}
        normals: Array = np.array(rotation(tuple(rows["quats"].T)))[:, 2].T
        facing = np.einsum("ij,ij->i", normals, camera.centre - rows["means"])[:, None] > 0
        inside, at, _ = sightings(camera, rows["means"])
        rows["clutter"] = np.zeros((len(normals), 1), np.float32)
        rows["clutter"][inside, 0] = self._collection.clutter[index][at]
        sky, framed = sky_votes(self._collection.photos, self._collection.skies, rows["means"])
        return only(rows | {"anchor": np.where(facing, normals, -normals)}, sky <= SKY_SHARE * framed)

    def add_backdrop(self, table: Table) -> None:
        """The plain backdrop, less what would hide the sky."""
        c, first = self._collection, table.count
        behind = backdrop(c.photos, c.priors, c.log_gains)
        if not behind.count:
            return
        rows = behind.all_rows()
        means, centres = rows["means"], np.array([photo.camera.centre for photo in c.photos])
        rays = means - centres.mean(axis=0)
        keep = (sky_votes(c.photos, c.skies, means)[1] > 1) | (c.compass.angles(rays)[1] < c.compass.skyline)
        keep &= ~c.touches_sky(means, 2.5 * np.exp(rows["scales"].max(axis=1)))
        normals = c.compass.up - rays / np.linalg.norm(rays, axis=1, keepdims=True)
        rows["clutter"] = (c.compass.angles(rays)[1] < c.compass.skyline)[:, None].astype(np.float32)
        if keep.any():
            table.append(only(rows | {"anchor": normals / np.linalg.norm(normals, axis=1, keepdims=True)}, keep))
            self._model.dress(table, first, backdrop=True)
