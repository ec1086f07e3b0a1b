"""COLMAP models as a result, and as a list of views to render."""

import logging
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fewsplat.capture import lens
from fewsplat.capture.colmap_files import find_model, read_model
from fewsplat.capture.folder import listed, natural, require_distinct_stems
from fewsplat.capture.orientation import UNMIRRORED, inverse, turn_camera, turn_distortion
from fewsplat.capture.photo import Distortion, Photo, Source, stem
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.files import replacing

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class ModelView:
    """One image of a model: render with `camera`, then pass the result through `finish`."""

    name: str
    camera: Camera  # a pinhole camera that sees all the model's camera sees
    stated: Camera  # the model's own camera, but for its distortion
    distortion: Distortion

    @property
    def stem(self) -> str:
        return stem(self.name)

    def finish(self, pixels: Array) -> Array:
        """A uint8 or float32 render by `camera`, at the model's size and with its distortion."""
        return lens.distort(pixels, self.camera, self.stated, self.distortion)


def read_views(model_path: Path) -> list[ModelView]:
    """The images of the model in a folder or in its sparse/0, in natural order. No photos are needed."""
    images = find_model(Path(model_path))
    if images is None:
        raise InputError(
            f"{model_path} holds no COLMAP model; give a folder with cameras and images (.txt or .bin) in it "
            "or in its sparse/0"
        )
    views = []
    for given in sorted(read_model(images), key=lambda given: natural(given.name)):
        camera, distortion = given.lens((0, 0))
        camera = camera.posed(given.cam_from_world)
        views.append(ModelView(given.name, lens.covering_pinhole(camera, distortion), camera, distortion))
    if not views:
        raise InputError(f"{images} lists no images; give a model that has some")
    require_distinct_stems((view.name for view in views), images)
    return views


def write_model(
    folder: Path, photos: Sequence[Photo], points: Array | None = None, colours: Array | None = None
) -> None:
    """Replace `folder` with a binary model of the photos' files as they are stored.

    `points` are (N, 3); `colours` are (N, 3), uint8 or floats in 0 to 1.
    """
    pycolmap = lens.colmap()
    model = pycolmap.Reconstruction()
    numbers: dict[tuple[object, ...], int] = {}
    for number, photo in enumerate(photos, 1):
        camera, distortion = as_stored(photo.camera, photo.source)
        optics = lens.to_colmap(camera, distortion)
        key = (optics.model_name, camera.width, camera.height, *optics.params)
        if key not in numbers:
            optics.camera_id = numbers[key] = len(numbers) + 1
            model.add_camera_with_trivial_rig(optics)
        image = pycolmap.Image(name=os.fsencode(photo.name), camera_id=numbers[key], image_id=number)
        model.add_image_with_trivial_frame(image, pycolmap.Rigid3d(camera.cam_from_world[:3]))
    if points is not None:
        colours = np.full((len(points), 3), 128, np.uint8) if colours is None else colours
        if colours.dtype.kind == "f":
            colours = np.rint(255 * colours.clip(0, 1))
        for point, colour in zip(points.astype(np.float64), colours.astype(np.uint8), strict=True):
            model.add_point3D(point, pycolmap.Track(), colour)
    if mirrored := [photo.name for photo in photos if _mirrored(photo.source)]:
        log.warning("%s describes %s upright: no camera sees mirrored pixels", folder, listed(mirrored))
    with replacing(Path(folder)) as draft:
        draft.mkdir()
        model.write_binary(draft)


def _mirrored(source: Source | None) -> bool:
    return source is not None and source.orientation in UNMIRRORED and not source.flipped


def as_stored(camera: Camera, source: Source | None) -> tuple[Camera, Distortion]:
    """The camera and distortion of a photo's file, at full size and before any EXIF rotation."""
    if source is None:
        return camera, Distortion()
    back = 1 if _mirrored(source) else inverse(UNMIRRORED.get(source.orientation, source.orientation))
    return turn_camera(camera.resized(*source.size), back), turn_distortion(source.distortion, back)
