"""Cameras for photos that came without."""

import logging
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from fewsplat.capture.calibrate import calibrated, detail
from fewsplat.capture.folder import listed
from fewsplat.capture.lens import colmap
from fewsplat.capture.photo import Capture, Photo
from fewsplat.poses.settings import PoseSettings
from fewsplat.poses.upright import upright
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)
_DEFAULTS = PoseSettings()


def solve_cameras(
    capture: Capture, settings: PoseSettings = _DEFAULTS, mono: Callable[[Photo], Any] | None = None
) -> Capture:
    """The photos that can be placed, posed and undistorted, with sparse points."""
    pycolmap, photos = colmap(), capture.photos
    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(settings.seed)
    with tempfile.TemporaryDirectory() as name:
        folder, database = Path(name) / "images", Path(name) / "database.db"
        folder.mkdir()
        for index, photo in enumerate(photos):
            cv2.imwrite(str(folder / f"{index}.png"), detail(photo, 1024).grey)
        one = len({(p.device, p.pixels.shape) for p in photos}) == 1
        mode = pycolmap.CameraMode.SINGLE if one else pycolmap.CameraMode.PER_IMAGE
        pycolmap.extract_features(database, folder, camera_mode=mode)
        pycolmap.match_exhaustive(database)
        options = pycolmap.IncrementalPipelineOptions(min_model_size=2)
        options.mapper.init_min_tri_angle, options.mapper.init_min_num_inliers = 2, 30
        options.triangulation.ignore_two_view_tracks = False
        models = pycolmap.incremental_mapping(database, folder, name, options)
    if not models:
        raise InputError(
            f"{listed([p.name for p in photos])} cannot be joined; take photos that overlap more"
        )
    model = max(models.values(), key=lambda model: model.num_reg_images())
    images = {int(Path(image.name).stem): image for image in model.images.values() if image.has_pose}
    if lost := [photo.name for index, photo in enumerate(photos) if index not in images]:
        log.warning("Left out %s: too little in common with the other photos", listed(lost))
    order = sorted(images)
    poses = [np.vstack([images[i].cam_from_world().matrix(), [0, 0, 0, 1]]) for i in order]
    poses, points = upright(poses, np.array([point.xyz for point in model.points3D.values()]))
    placed = (calibrated(photos[i], pose, images[i].camera) for i, pose in zip(order, poses, strict=True))
    return Capture(tuple(placed), posed=True, points=points)
