"""Sensor depth: finding each photo's file, and bringing its measurements onto the photo's pixels."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import cv2
import numpy as np

from fewsplat.capture.decode import same_shape
from fewsplat.capture.folder import child, files, folded, listed
from fewsplat.capture.lens import to_colmap
from fewsplat.capture.nerf import TRANSFORMS, read_transforms
from fewsplat.capture.orientation import turn_pixels, turn_size
from fewsplat.capture.photo import Photo, Source, stem
from fewsplat.capture.sensor_kitti import kitti_unit
from fewsplat.capture.sensor_lidar import project_scan, without_hidden
from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.capture.sensor_values import in_metres, read_values
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

SUFFIXES = (".npy", ".bin", ".tiff", ".tif", ".pgm", ".png")  # by preference: beside an array, a PNG is its preview


def find_depth_files(names: Sequence[str], folder: Path) -> dict[str, Path]:
    """The file in `folder` for each of the photos that has one."""
    listings, found = dict[Path, dict[str, Path]](), {}
    for name in names:
        for place in (folder, child(folder, *PurePosixPath(name).parent.parts)):
            if place not in listings:
                paths = [path for suffix in SUFFIXES[::-1] for path in files(place, (suffix,))]
                listings[place] = {spelling(path.stem): path for spelling in (folded, str) for path in paths}
            keys = [spelling(key) for spelling in (str, folded) for key in (stem(name), PurePosixPath(name).name)]
            if path := next(filter(None, map(listings[place].get, keys)), None):
                found[name] = path
    if not found:
        cause = "has depth for none of the photos" if folder.is_dir() else "is not a folder"
        raise InputError(f"{folder} {cause}; give one that holds {stem(names[0])}.png, .npy or .bin for {names[0]}")
    if len(found) < len(names):
        log.warning("No depth in %s for %s", folder, listed(name for name in names if name not in found))
    return found


def named_depth_files(names: Iterable[str], root: Path) -> dict[str, Path]:
    """The files that `depth_file_path` names in the transforms.json of an input."""
    named: dict[str, str | None] = {}
    for path in (child(root, name) for name in reversed(TRANSFORMS)):
        with suppress(InputError):  # had the cameras come from this file, its faults would be known by now
            named |= {folded(stem(given.name)): given.depth for given in read_transforms(path)}
    found = {}
    for name in names:
        if depth := named.get(folded(stem(name))):
            found[name] = child(root, *PurePosixPath(depth).parts)
            if not found[name].is_file():
                raise InputError(f"{depth}, a depth_file_path in {root}, is missing; restore or remove it")
    return found


def read_sensor(given: Path | Array, photo: Photo, settings: SensorSettings) -> Array:
    """Metres at the photo's working size, upright but not yet undistorted; 0 is unknown."""
    source = photo.source or Source((photo.camera.width, photo.camera.height))
    where, upright = given if isinstance(given, Path) else "The depth array", False
    if isinstance(given, Path) and given.suffix.lower() == ".bin":
        depth = project_scan(given, settings.calibration, source.path, turn_size(source.size, source.orientation))
    else:
        values, upright = read_values(given) if isinstance(given, Path) else (given, False)
        unit = settings.metres_a_count()
        if unit is None and values.dtype.kind in "iu" and values.itemsize > 1:
            unit = kitti_unit(values, given if isinstance(given, Path) else None)
        depth = in_metres(values, unit, where)
    size = depth.shape[1], depth.shape[0]
    if not upright and same_shape(turn_size(size, source.orientation), source.size):
        if source.orientation != 1 and same_shape(size, source.size):
            log.warning("%s is taken to fit the stored pixels of %s, before its EXIF turn", where, photo.name)
        depth = turn_pixels(depth, source.orientation)
    elif not same_shape(size, source.size):
        raise InputError(
            f"{where} is {size[0]}x{size[1]} but {photo.name} is {source.size[0]}x{source.size[1]}; "
            "give depth that is registered to the photo and has its aspect ratio"
        )
    return resampled(without_hidden(depth), photo.camera.width, photo.camera.height)


def resampled(depth: Array, width: int, height: int) -> Array:
    """Each measurement moved to the pixel that it falls in. None is blended with another, or made up."""
    if depth.shape == (height, width):
        return depth
    rows, columns = np.nonzero(depth)
    result = np.zeros((height, width), np.float32)
    y, x = (rows + 0.5) * (height / depth.shape[0]), (columns + 0.5) * (width / depth.shape[1])
    result[y.astype(int), x.astype(int)] = depth[rows, columns]
    if width < depth.shape[1]:
        central = cv2.resize(depth, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
        np.copyto(result, central, where=central > 0)
    return result


def placed(depth: Array, photo: Photo) -> Array:
    """`read_sensor`'s result, mirrored, undistorted and masked as the photo has been."""
    source, camera = photo.source or Source((0, 0)), photo.camera
    depth = depth[:, ::-1] if source.flipped else depth
    if source.distortion.bends:
        rows, columns = np.nonzero(depth)
        rays = to_colmap(camera, source.distortion).cam_from_img(np.stack([columns, rows], axis=1) + 0.5)
        x, y = (rays * (camera.fx, camera.fy) + (camera.cx, camera.cy)).T
        inside = (x >= 0) & (y >= 0) & (x < camera.width) & (y < camera.height)
        values, depth = depth[rows, columns][inside], np.zeros_like(depth)
        depth[y[inside].astype(int), x[inside].astype(int)] = values
    return np.ascontiguousarray(depth if photo.mask is None else depth * photo.mask)
