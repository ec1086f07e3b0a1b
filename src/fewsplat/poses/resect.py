"""One camera from world points and where it sees them."""

from dataclasses import replace

import numpy as np
import poselib

from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.matching.pair import thinned
from fewsplat.poses.relative import for_poselib

LEAST_POINTS = 10
ZOOMS = (1.0, 0.8, 1.25, 0.62, 1.6, 0.48, 2.1, 2.8, 3.8)


def resect(
    camera: Camera, positions: Array, points: Array, seed: int, pixels: float = 8.0, zooms: tuple[float, ...] = (1.0,)
) -> tuple[Camera, float] | None:
    """RANSAC PnP at each multiple of the focal length. The best camera, and its share of inliers."""
    if len(points) < LEAST_POINTS:
        return None
    every = thinned(len(points), 300)
    positions, points = positions[every], points[every]
    options = {"max_reproj_error": pixels, "min_iterations": 50, "max_iterations": 1000, "seed": seed}
    found = []
    for zoom in zooms:
        zoomed = replace(camera, fx=camera.fx * zoom, fy=camera.fy * zoom)
        pose = poselib.estimate_absolute_pose(positions, points, for_poselib(zoomed), options)[0]
        posed = zoomed.posed(rigid(pose.R, pose.t))
        seen, depths = posed.project(points)
        misses = np.linalg.norm(seen - positions, axis=1)
        found.append((np.where((depths > 0) & (misses < pixels), misses, pixels), posed))
    # PoseLib's own score is in units of the focal length, and would always favour the longest.
    misses, best = min(found, key=lambda each: np.sum(each[0] ** 2))
    return (best, float(np.mean(misses < pixels))) if np.sum(misses < pixels) >= LEAST_POINTS else None
