"""LiDAR scans: Velodyne files with KITTI's calibration, and the points that the camera cannot see."""

import re
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from fewsplat.capture.decode import same_shape
from fewsplat.capture.folder import child, folded
from fewsplat.capture.given import text
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import rigid
from fewsplat.runtime.errors import InputError

_SCANNED = 0.12  # a map that covers less of the picture may be a projected scan
_GAP = 1 / 400  # of the long side: half the widest gap in a surface that a scan leaves between its points
_BEHIND = 1.2
_PARALLAX = 0.035  # in 1 / m: between surfaces closer than this, a scanner's offset hides next to nothing


def without_hidden(depth: Array, gap: int | None = None) -> Array:
    """A scan is taken from beside the camera, so between an object's points lie some of what is behind it.

    A point goes if clearly nearer ones close in on it from all sides, within `gap` pixels.
    """
    if np.count_nonzero(depth) > _SCANNED * depth.size:
        return depth
    nearness = np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)
    side = 2 * (gap or max(round(_GAP * max(depth.shape)), 1)) + 1
    front = cv2.morphologyEx(nearness, cv2.MORPH_CLOSE, np.ones((side, side), np.uint8))
    return np.where(front > np.maximum(_BEHIND * nearness, nearness + _PARALLAX), np.float32(0), depth)


def project_scan(scan: Path, calibration: Path | None, photo: Path | None, size: tuple[int, int]) -> Array:
    """The depth map, of the photo's `size`, that a file of float32 (x, y, z, reflectance) rows gives."""
    if not scan.is_file() or scan.stat().st_size % 16:
        raise InputError(f"{scan} is not a Velodyne scan; give float32 rows of x, y, z and reflectance")
    points = np.fromfile(scan, "<f4").reshape(-1, 4)[:, :3]
    points = points[np.isfinite(points).all(axis=1)]
    matrix = _projection(_calibration_files(scan, calibration), photo, size)
    x, y, z = matrix[:, :3] @ points.T + matrix[:, 3:]
    x, y, z = x[z > 0] / z[z > 0] + 0.5, y[z > 0] / z[z > 0] + 0.5, z[z > 0]  # KITTI's first pixel is at 0
    inside = (x >= 0) & (y >= 0) & (x < size[0]) & (y < size[1])
    depth = np.full(size[::-1], np.inf, np.float32)
    np.minimum.at(depth, (y[inside].astype(int), x[inside].astype(int)), z[inside])
    return np.nan_to_num(depth, posinf=0)


def _calibration_files(scan: Path, given: Path | None) -> list[Path]:
    """The layouts of KITTI's object, odometry and raw sets."""
    if given is not None and given.is_file() and not folded(given.name).endswith("_to_cam.txt"):
        return [given]
    near = [each for folder in scan.absolute().parents[:4] for each in (child(folder, "calib"), folder)]
    for folder in near if given is None else [given.parent if given.is_file() else given]:
        for names in ([f"{scan.stem}.txt"], ["calib.txt"], ["calib_cam_to_cam.txt", "calib_velo_to_cam.txt"]):
            paths = [child(folder, name) for name in names]
            if all(path.is_file() for path in paths):
                return paths
    raise InputError(
        f"{scan} has no calibration {f'in {given}' if given else 'near it'}; give --calibration a folder "
        f"with {scan.stem}.txt, calib.txt, or calib_cam_to_cam.txt and calib_velo_to_cam.txt"
    )


def _projection(paths: list[Path], photo: Path | None, size: tuple[int, int]) -> Array:
    """(3, 4), from the scanner to the rectified camera that the photo's folder names, or else camera 2."""
    numbers = re.findall(r"image_0?([0-3])/", photo.absolute().as_posix()) if photo else []
    camera, found = numbers[-1] if numbers else "2", {}
    try:
        for line in "\n".join(map(text, paths)).splitlines():
            with suppress(ValueError):  # dates and blank lines
                key, *values = line.replace(":", " ").split()
                found[key] = np.array(values, np.float64)
        if "R" in found:
            pinhole, turn = found[f"P_rect_0{camera}"], found["R_rect_00"]
            pose = rigid(found["R"].reshape(3, 3), found["T"])[:3]
        else:
            pinhole, turn = found[f"P{camera}"], found.get("R0_rect", np.eye(3))
            pose = found["Tr" if "Tr" in found else "Tr_velo_to_cam"].reshape(3, 4)
        pinhole, pose = pinhole.reshape(3, 4), turn.reshape(3, 3) @ pose
    except (KeyError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{paths[0]} cannot be used ({cause}); give a KITTI calibration") from error
    stated = found.get(f"S_rect_0{camera}", np.array(size))
    if not same_shape(tuple(stated), size) or np.abs(pinhole[:2, 2] / stated - 0.5).max() > 0.1:
        raise InputError(f"{paths[0]} is not of a {size[0]}x{size[1]} photo; give the rectified photo, uncropped")
    x, y = size / stated
    resize = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
    return resize @ pinhole @ rigid(pose[:, :3], pose[:, 3])
