"""Joining given cameras to upright photos.

COLMAP describes a file's stored pixels; other tools describe the picture after its EXIF turn. A quarter turn
shows in the camera's aspect ratio. For a half turn, a mirror or a square picture, the photos decide.
"""

import logging
from pathlib import Path

import cv2
import numpy as np

from fewsplat.capture.calibrate import detail, flipped, with_camera
from fewsplat.capture.decode import same_shape
from fewsplat.capture.folder import listed
from fewsplat.capture.given import Given, reading
from fewsplat.capture.orientation import UNMIRRORED, turn_camera, turn_distortion, turn_size
from fewsplat.capture.photo import Photo
from fewsplat.geometry.arrays import Array
from fewsplat.runtime.errors import InputError

log = logging.getLogger(__name__)

_CONVINCING = 15
"""The fewest matches that can show which way the cameras are meant."""


def place(photos: list[Photo], cameras: dict[str, Given], where: Path) -> list[Photo]:
    """The photos, posed and undistorted."""
    readings = [_readings(photo, cameras[photo.name], where) for photo in photos]
    stored, upright = [each[0] for each in readings], [each[-1] for each in readings]
    unsure = [i for i, each in enumerate(readings) if len(each) > 1]
    if not unsure:
        return stored
    for_stored, for_upright = (sum(_support(way, i) for i in unsure[:3]) for way in (stored, upright))
    if for_upright >= max(_CONVINCING, 2 * for_stored):
        return upright
    if for_stored < max(_CONVINCING, 2 * for_upright):
        log.warning(
            "%s is taken to describe the stored pixels of %s, before their EXIF turn, as COLMAP does",
            where,
            listed(photos[i].name for i in unsure),
        )
    return stored


def _readings(photo: Photo, given: Given, where: Path) -> list[Photo]:
    """The photo under each meaning of its camera that fits its shape: of the stored pixels, then upright."""
    assert photo.source is not None
    found = []
    for turn in dict.fromkeys((photo.source.orientation, 1)):
        size = turn_size(photo.source.size, turn)
        with reading(where):
            camera, distortion = given.lens(size)
        if same_shape((camera.width, camera.height), size):
            rotation = UNMIRRORED.get(turn, turn)
            turned = turn_camera(camera.posed(given.cam_from_world), rotation)
            picture = flipped(photo) if turn in UNMIRRORED else photo
            found.append(with_camera(picture, turned, turn_distortion(distortion, rotation)))
    if not found:
        raise InputError(
            f"{photo.name} is {size[0]}x{size[1]} but its camera in {where} is "
            f"{camera.width}x{camera.height}; give the photos it was made from, or fit with --unposed"
        )
    return found


def _support(photos: list[Photo], index: int) -> int:
    """How many features of one photo meet their matches in its two nearest neighbours, in front of both."""
    photo = photos[index]
    others = [other for other in photos if other is not photo]
    others.sort(key=lambda other: float(np.linalg.norm(other.camera.centre - photo.camera.centre)))
    rays, descriptors = _features(photo)
    count = 0
    for other in others[:2]:
        other_rays, other_descriptors = _features(other)
        if min(len(rays), len(other_rays)) < 2:
            continue
        pairs = cv2.BFMatcher().knnMatch(descriptors, other_descriptors, k=2)
        matches = [best for best, second in pairs if best.distance < 0.8 * second.distance]
        a, b = rays[[m.queryIdx for m in matches]], other_rays[[m.trainIdx for m in matches]]
        baseline = other.camera.centre - photo.camera.centre
        normal, other_normal, crossing = np.cross(baseline, a), np.cross(baseline, b), np.cross(b, a)
        coplanar = np.abs((normal * b).sum(axis=1)) < 0.004 * np.linalg.norm(normal, axis=1)
        in_front = ((normal * crossing).sum(axis=1) < 0) & ((other_normal * crossing).sum(axis=1) < 0)
        count += int((coplanar & in_front).sum())
    return count


def _features(photo: Photo) -> tuple[Array, Array]:
    """Unit rays (N, 3) in the world, and their SIFT descriptors."""
    fine = detail(photo, 640)
    points, descriptors = cv2.SIFT.create(1500).detectAndCompute(fine.grey, None)
    positions = np.reshape([point.pt for point in points], (-1, 2)) + 0.5
    rays = fine.camera.unproject(positions, np.ones(len(positions))) - fine.camera.centre
    return rays / np.linalg.norm(rays, axis=1, keepdims=True), descriptors
