"""Cameras from unposed photos, beside pycolmap: `python benchmarks/cameras.py DATA`.

DATA holds static/<scene> and rgbd/hololens with reference cameras, and mono/<pair> with matches and depth.
"""

import logging
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Literal

import numpy as np
import poselib
import tyro
from PIL import Image

from fewsplat.capture.lens import colmap
from fewsplat.capture.load import load_capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.evaluate.cameras import focal_errors, pair_errors
from fewsplat.geometry.camera import Camera, rigid
from fewsplat.poses.madpose import madpose, observed
from fewsplat.poses.model import unplaced
from fewsplat.poses.relative import for_poselib
from fewsplat.poses.rigid import degrees_between
from fewsplat.poses.solve import solve_cameras
from fewsplat.runtime.errors import InputError

SCENES = ("fern", "fountain", "fox", "family", "buddha", "dtu_scan65", "sacre_coeur")
SPLITS = {
    "fern": ("IMG_4027.jpg", "IMG_4036.jpg", "IMG_4045.jpg"),
    "fountain": ("0002.jpg", "0005.jpg", "0008.jpg"),
    "family": ("000301.jpg", "000405.jpg", "000500.jpg"),
}
WIDEST = 60
"""Degrees between view directions. A triplet is drawn only if two of its three pairs are within this."""

Names = tuple[str, ...]
Row = Literal["triplets", "splits", "walks", "depth", "whole", "timing"]


@dataclass(frozen=True)
class Result:
    cameras: dict[str, Camera]
    warned: bool = False  # of a camera that it kept


def ours(scene: Path, sets: Sequence[Names]) -> Iterator[Result]:
    for names in sets:
        with _warnings() as said:
            try:
                photos = solve_cameras(load_capture(scene, CaptureSettings(names, unposed=True))).photos
            except InputError:
                photos = ()
            yield Result(
                {photo.name: photo.camera for photo in photos}, any("is uncertain" in each.msg for each in said)
            )


def peer(scene: Path, sets: Sequence[Names], relaxed: bool) -> Iterator[Result]:
    """Relaxed, it is told when one camera took every photo, guides its matching and accepts weak geometry."""
    pycolmap, names = colmap(), sorted({name for each in sets for name in each})
    pycolmap.logging.minloglevel = 3
    pycolmap.set_random_seed(0)
    matching, options = pycolmap.FeatureMatchingOptions(), pycolmap.IncrementalPipelineOptions()
    mode = pycolmap.CameraMode.AUTO
    if relaxed:
        shapes = {(camera.width, camera.height) for camera in reference(scene).values()}
        mode = pycolmap.CameraMode.SINGLE if len(shapes) == 1 else mode
        matching.guided_matching, options.min_model_size, options.min_num_matches = True, 2, 10
        options.mapper.init_min_tri_angle, options.mapper.init_min_num_inliers = 2, 30
        options.mapper.abs_pose_min_num_inliers, options.mapper.abs_pose_min_inlier_ratio = 12, 0.1
        options.mapper.init_max_forward_motion, options.triangulation.ignore_two_view_tracks = 1.0, False
    with tempfile.TemporaryDirectory() as temporary:
        database, listing, out = (Path(temporary, name) for name in ("database.db", "pairs.txt", "models"))
        pycolmap.extract_features(database, scene / "images", names, camera_mode=mode)
        listing.write_text("".join(sorted({f"{a} {b}\n" for each in sets for a, b in combinations(each, 2)})))
        pycolmap.match_image_pairs(database, matching, pycolmap.ImportedPairingOptions(match_list_path=listing))
        for each in sets:
            options.image_names = list(each)
            models = pycolmap.incremental_mapping(database, scene / "images", out, options).values()
            shutil.rmtree(out, ignore_errors=True)
            best = max(models, key=lambda model: model.num_reg_images(), default=None)
            images = [image for image in best.images.values() if image.has_pose] if best else []
            yield Result({image.name: _camera(image) for image in images})


SOLVERS: dict[str, Callable[[Path, Sequence[Names]], Iterator[Result]]] = {
    "fewsplat": ours,
    "pycolmap, defaults": lambda scene, sets: peer(scene, sets, relaxed=False),
    "pycolmap, relaxed": lambda scene, sets: peer(scene, sets, relaxed=True),
}


def _camera(image) -> Camera:
    lens, pose = image.camera, image.cam_from_world().matrix()
    focal = lens.mean_focal_length()
    return Camera(lens.width, lens.height, focal, focal, 0, 0, rigid(pose[:, :3], pose[:, 3]))


@contextmanager
def _warnings() -> Iterator[list]:
    handler, logger = BufferingHandler(1000), logging.getLogger("fewsplat.poses")
    logger.addHandler(handler)
    yield handler.buffer
    logger.removeHandler(handler)


@cache
def reference(scene: Path) -> dict[str, Camera]:
    return {photo.name: photo.camera for photo in load_capture(scene, CaptureSettings()).photos}


def errors(true: dict[str, Camera], cameras: dict[str, Camera]) -> tuple[float, float, float]:
    """The largest errors: of relative rotation and baseline direction in degrees, and of focal length in per cent."""
    if len(cameras) < 2:
        return np.nan, np.nan, np.nan
    both = [true[name] for name in cameras], list(cameras.values())
    return *pair_errors(*both).max(axis=1), focal_errors(*both).max()


def judged(scene: Path, solver: str, sets: Sequence[Names]) -> np.ndarray:
    """For each set: the error of rotation, the larger of that and direction's, whether warned, whether all placed."""
    rows = []
    for names, result in zip(sets, SOLVERS[solver](scene, sets), strict=True):
        turn, direction, _ = errors(reference(scene), result.cameras)
        rows.append((turn, max(turn, direction), result.warned, len(result.cameras) == len(names)))
    return np.array(rows)


def draw(scene: Path, count: int, seed: int) -> list[Names]:
    """One triplet at random from each of `count` equal bands of baseline, narrow to wide."""
    names, forward = list(reference(scene)), np.array([c.rotation[2] for c in reference(scene).values()])
    angles = np.degrees(np.arccos(np.clip(forward @ forward.T, -1, 1)))
    triplets = np.array(list(combinations(range(len(names)), 3)))
    widths = np.median(angles[triplets, np.roll(triplets, 1, axis=1)], axis=1)
    order, rng = np.argsort(widths)[: (widths < WIDEST).sum()], np.random.default_rng(seed)
    return [tuple(names[i] for i in triplets[rng.choice(band)]) for band in np.array_split(order, count)]


def triplets(data: Path, solvers: Sequence[str], scenes: Sequence[str], count: int, seed: int) -> None:
    _head(f"Failures of {count} triplets a scene", *scenes, "all", "warned", "over 10° and no warning", "median error")
    for solver in solvers:
        folders = (data / "static" / name for name in scenes)
        turn, pose, warned, placed = np.array([judged(each, solver, draw(each, count, seed)) for each in folders]).T
        turn = np.where(placed, turn, np.inf)
        counts = (np.count_nonzero(each) for each in (turn > 2, warned, (pose > 10) & (warned == 0)))
        _row(solver, *(turn > 2).sum(axis=0), *counts, f"{np.median(turn):.2f}°")


def walks(data: Path, count: int, seed: int) -> None:
    """Three or four frames, up to six apart, from a head-worn camera that pans fast over a plain room."""
    scene, rng = data / "rgbd/hololens", np.random.default_rng(seed)
    names = list(reference(scene))
    offsets = (np.cumsum([0, *rng.integers(1, 7, 2 + n % 2)]) for n in range(count))
    sets = [tuple(names[i] for i in each + rng.integers(len(names) - each[-1])) for each in offsets]
    _, pose, warned, _ = judged(scene, "fewsplat", sets).T
    _head(f"Pose error of {count} walks", "under 2°", "2° to 5°", "5° to 10°", "over 10°")
    for label, chosen in ("warned", warned == 1), ("not warned", warned == 0):
        _row(label, *np.histogram(pose[chosen], (0, 2, 5, 10, 180))[0])


def splits(data: Path, solvers: Sequence[str]) -> None:
    def row(label: str, solver: str, truth: Callable[[Path], dict[str, Camera]]) -> None:
        cells = []
        for name, views in SPLITS.items():
            (result,) = SOLVERS[solver](data / "static" / name, [views])
            turn, _, focal = errors(truth(data / "static" / name), result.cameras)
            cells.append(f"{turn:.2f}°, {focal:.1f}%" if len(result.cameras) == 3 else "failed")
        _row(label, *cells)

    _head("Rotation and focal error", *SPLITS)
    for solver in solvers:
        row(solver, solver, reference)
    row("fewsplat, against its cameras from all photos", "fewsplat", lambda scene: next(ours(scene, [()])).cameras)


def timing(data: Path, solvers: Sequence[str]) -> None:
    """From the files to the cameras, with libraries and kernels already loaded."""
    _head("Seconds for 3 photos: wall (processor), best of 3", *SPLITS)
    for solver in solvers:
        cells = []
        for name, views in SPLITS.items():
            times = []
            for _ in range(3):
                wall, processor = time.perf_counter(), time.process_time()
                list(SOLVERS[solver](data / "static" / name, [views]))
                times.append((time.perf_counter() - wall, time.process_time() - processor))
            cells.append("{:.2f} ({:.2f})".format(*np.min(times, axis=0)))
        _row(solver, *cells)


def depth(data: Path) -> None:
    """Pose error is the larger of the rotation's and the baseline direction's."""
    _head("Pose error", "all matches", "30 matches: median, mean of 50 draws")
    for name, maps in ("eth3d_pair", "depth_anything_metric"), ("stanford_pair", "mast3r"):
        scene = data / "mono" / name
        true = list(reference(scene).items())
        sizes = [Image.open(scene / "images" / image).size for image, _ in true]
        cameras = tuple(camera.resized(*size) for (_, camera), size in zip(true, sizes, strict=True))
        depths = [np.load(scene / maps / f"{Path(image).stem}.npy") for image, _ in true]
        matches, rng = np.loadtxt(scene / "matches.txt").reshape(-1, 2, 2), np.random.default_rng(0)
        sets = [matches, *(matches[rng.choice(len(matches), 30, replace=False)] for _ in range(50))]
        for solver in "five-point", "known", "separate":
            found = [_pair_error(solver, cameras, depths, each) for each in sets]
            label = solver if solver == "five-point" else f"MadPose, focals {solver}"
            _row(f"{name}: {label}", f"{found[0]:.2f}°", f"{np.median(found[1:]):.2f}°, {np.mean(found[1:]):.2f}°")


def _pair_error(solver, cameras: tuple[Camera, Camera], depths: list, matches: np.ndarray) -> float:
    true = cameras[1].cam_from_world @ cameras[0].world_from_cam
    if solver == "five-point":
        found = poselib.estimate_relative_pose(
            *matches.swapaxes(0, 1), *map(for_poselib, cameras), {"max_epipolar_error": 2}
        )[0]
        rotation, translation = found.R, found.t
    else:
        guesses = cameras if solver == "known" else unplaced(cameras, (False, False), (0, 1)).guesses
        pose = madpose(*map(observed, guesses, matches.swapaxes(0, 1), depths), solver)[0]
        rotation, translation = pose.rotation, pose.translation
    cosine = translation @ true[:3, 3] / np.linalg.norm(translation) / np.linalg.norm(true[:3, 3])
    return max(degrees_between(rotation, true[:3, :3]), np.degrees(np.arccos(min(cosine, 1))))


def whole(data: Path) -> None:
    _head("Whole inputs", "placed", "warnings", "processor seconds")
    for path in "phone_photos/images", "apple_video/apple.mp4":
        capture, start = load_capture(data / "static" / path, CaptureSettings()), time.process_time()
        with _warnings() as said:
            photos = solve_cameras(capture).photos
        placed = f"{len(photos)} of {len(capture.photos)}, {photos[0].stem} to {photos[-1].stem}"
        _row(path, placed, len(said), f"{time.process_time() - start:.1f}")


def _head(*cells: object) -> None:
    print()
    _row(*cells)
    _row(*["---"] * len(cells))


def _row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(
    data: Path,
    /,
    rows: tuple[Row, ...] = ("triplets", "splits", "walks", "depth", "whole", "timing"),
    scenes: tuple[str, ...] = SCENES,
    count: int = 10,
    seed: int = 0,
    peers: bool = True,
) -> None:
    """Print the tables of docs/cameras.md.

    Args:
        data: The folder of test data.
        rows: The tables to print; `--rows timing` gives only the times.
        scenes: The scenes that triplets are drawn from.
        count: Triplets for each scene, and a quarter of the walks.
        seed: Seed of the draw.
        peers: Whether to run pycolmap too.
    """
    logging.getLogger("fewsplat").addHandler(logging.NullHandler())
    solvers = list(SOLVERS)[: None if peers else 1]
    tables: dict[Row, Callable[[], None]] = {
        "triplets": lambda: triplets(data, solvers, scenes, count, seed),
        "splits": lambda: splits(data, solvers),
        "walks": lambda: walks(data, 4 * count, seed),
        "depth": lambda: depth(data),
        "whole": lambda: whole(data),
        "timing": lambda: timing(data, solvers),
    }
    for row in rows:
        tables[row]()


if __name__ == "__main__":
    tyro.cli(main)
