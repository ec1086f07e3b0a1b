"""`--sensor-depth` in `fit` and `depth`."""

import logging
from pathlib import Path

from fewsplat.capture.photo import Capture
from fewsplat.capture.sensor import find_depth_files, named_depth_files, read_sensor
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.mono.maps import MonoSource
from fewsplat.depth.prior import DepthPrior
from fewsplat.geometry.arrays import Array
from fewsplat.pipeline.options import DepthOptions
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)


def read_readings(source: Path, capture: Capture, options: DepthOptions) -> dict[str, Array]:
    """Each photo's sensor depth by name; empty if there is no sensor."""
    names = [photo.name for photo in capture.photos]
    if options.sensor_depth is not None:
        paths = find_depth_files(names, Path(options.sensor_depth))
    else:
        paths = named_depth_files(names, source) if capture.posed else {}
    readings = {p.name: read_sensor(paths[p.name], p, options) for p in capture.photos if p.name in paths}
    empty = [name for name, depth in readings.items() if not depth.any()]
    if empty and len(empty) == len(readings):
        raise InputError(f"{paths[empty[0]].parent} has no measured pixel; give depth with positive values")
    for name in empty:
        log.warning("Left out %s: it has no measured pixel", paths[name])
    return readings


def sensor_geometry(
    capture: Capture, readings: dict[str, Array], solved: bool, options: DepthOptions, mono: MonoSource | None = None
) -> tuple[Capture, list[DepthPrior]]:
    """Stereo runs too: it relates the cameras' unit to metres, and serves the photos that have no reading."""
    from fewsplat.depth.sensor import with_sensor

    stereo, first = None, capture.photos[0]
    if len(capture.photos) > 1:
        try:
            stereo = estimate_priors(capture, options)
        except InputError as error:
            log.warning("Depth is from the sensor alone, since stereo fails: %s", error)
    elif solved and not first.focal_from_exif:
        log.warning("%s has no camera: depth is measured, but widths rest on a guessed focal length", first.name)
    return with_sensor(capture, stereo, readings, solved, mono)
