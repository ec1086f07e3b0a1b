"""Monocular priors and MoRe's graph on real data: `python benchmarks/monocular.py DATA`.

DATA holds mono/<set> folders with network outputs, and rgbd/middlebury_<name> pairs with true depth.
"""

import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import tyro
from scipy.spatial import KDTree

from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Capture, Photo
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.align import align_points
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.merge import merge_priors
from fewsplat.depth.mono.maps import MonoMap, MonoSource
from fewsplat.depth.mono.normals import normals_of
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.mono.sources import open_source
from fewsplat.depth.prior import PROPOSED, DepthPrior
from fewsplat.depth.refine.levels import refine
from fewsplat.depth.refine.matches import stereo_matches
from fewsplat.depth.settings import DepthSettings
from fewsplat.geometry.arrays import Array
from fewsplat.geometry.camera import Camera
from fewsplat.geometry.lookup import sightings

SETS = {"lightfield": ("video_depth_anything", (0, 4, 8)), "dtu_scan24": ("omnidata", ("22", "25", "28"))}
PAIRS = {"eth3d_pair": "depth_anything_metric", "stanford_pair": "mast3r"}
INLIER = 1.03


def accuracy(depth: Array, truth: Array) -> list[float]:
    """MoRe's relative error and inlier ratio, in percent."""
    inliers = (depth < INLIER * truth) & (truth < INLIER * depth)
    return [100 * np.mean(np.abs(depth / truth - 1)), 100 * np.mean(inliers)]


def heading(title: str, *columns: str) -> None:
    print(f"\n{title:44}" + "".join(f"{column:>14}" for column in columns))


def row(label: str, values: "list[float] | Array") -> None:
    print(f"  {label:42}" + "".join(f"{value:14.3f}" for value in values), flush=True)


def lifted(camera: Camera, depth: Array, pixels: Array) -> Array:
    x, y = pixels.astype(int).clip(0, (camera.width - 1, camera.height - 1)).T
    return camera.unproject(pixels, depth[y, x])


def observed_points(model: Path) -> dict[str, dict[int, Array]]:
    """The SfM points that each photo of a COLMAP text model observes, by their numbers."""
    points, images = (
        [line.split() for line in (model / name).read_text().splitlines() if not line.startswith("#")]
        for name in ("points3D.txt", "images.txt")
    )
    positions = {int(fields[0]): np.array(fields[1:4], float) for fields in points}
    return {
        image[9]: {int(i): positions[int(i)] for i in seen[2::3] if int(i) in positions}
        for image, seen in zip(images[::2], images[1::2], strict=True)
    }


def stages(data: Path, name: str) -> None:
    """No SfM point reaches stereo, the alignment or the graph: naming views leaves them out."""
    folder, (maps, chosen) = data / "mono" / name, SETS[name]
    stems = sorted(path.stem for path in (folder / "images").iterdir())
    views = tuple(stems[i] if isinstance(i, int) else i.zfill(6) for i in chosen)
    capture, source = load_capture(folder, CaptureSettings(views=views)), open_source(str(folder / maps))
    stereo, observed = estimate_priors(capture, DepthSettings()), observed_points(folder / "sparse/0")

    def at_points(photo: Photo, prior: DepthPrior, numbers: list[int]) -> tuple[Array, Array]:
        pixels, truth = photo.camera.project(np.array([observed[photo.name][i] for i in numbers]))
        return lifted(photo.camera, prior.depth, pixels), truth

    heading(f"{name}, 3 views, at SfM points", "rel. error %", "inliers %", "3D residual %")
    for label, prior, settings in [
        ("raw prior, at the median depth", source, MergeSettings(False, False, False, graph=False)),
        ("aligned prior", source, MergeSettings(stereo=False, graph=False)),
        ("aligned prior, graph", source, MergeSettings(stereo=False)),
        ("stereo", None, MergeSettings()),
        ("stereo and prior", source, MergeSettings(graph=False)),
        ("stereo and prior, graph (the whole stage)", source, MergeSettings()),
    ]:
        results = list(zip(capture.photos, merge_priors(capture, stereo, prior, settings), strict=True))
        depths, truths, residuals = [], [], []
        for photo, result in results:
            points, truth = at_points(photo, result, list(observed[photo.name]))
            depths.append(photo.camera.project(points)[1])
            truths.append(truth)
        for a, b in combinations(results, 2):
            shared = list(observed[a[0].name].keys() & observed[b[0].name].keys())
            (here, truth), (there, _) = at_points(*a, shared), at_points(*b, shared)
            residuals.append(100 * np.linalg.norm(here - there, axis=1) / truth)
        row(label, [*accuracy(np.concatenate(depths), np.concatenate(truths)), np.concatenate(residuals).mean()])


def pair(data: Path, name: str) -> None:
    """MoRe as published: no stereo, only two point maps and matches. Every second match is held out."""
    folder = data / "mono" / name
    photos = load_capture(folder, CaptureSettings()).photos
    source = open_source(str(folder / PAIRS[name]))
    cameras, depths = [photo.camera for photo in photos], [source(photo).values for photo in photos]
    ends = np.loadtxt(folder / "matches.txt").reshape(-1, 2, 2)
    ends *= [np.divide((p.camera.width, p.camera.height), p.source.size) for p in photos]
    used, held = ends[::2], ends[1::2]

    def points(depths: list[Array], matches: Array) -> list[Array]:
        return [lifted(cameras[i], depths[i], matches[:, i]) for i in (0, 1)]

    def report(label: str, here: Array, there: Array) -> None:
        row(label, [100 * np.median(np.linalg.norm(here - there, axis=1) / cameras[0].project(here)[1])])

    heading(f"{name}, at held-out matches (median)", "3D residual %")
    here, there = points(depths, held)
    report("raw", here, there)
    reference, moved = points(depths, used)
    scale, shift = align_points(moved, reference, cameras[0].project(reference)[1])
    report("scale and 3D shift", here, scale * there + shift)
    cameras[1] = cameras[1].rebased(-shift / scale, 1 / scale)  # the point map moves with its camera
    depths[1] = depths[1] * np.float32(scale)
    priors = [
        DepthPrior(d, np.full(d.shape, PROPOSED, np.uint8), normals_of(d, c))
        for d, c in zip(depths, cameras, strict=True)
    ]
    matches = np.dstack([np.broadcast_to([0, 1], used.shape[:2]), used[..., ::-1].astype(int)])
    moved_photos = [replace(photo, camera=camera) for photo, camera in zip(photos, cameras, strict=True)]
    report("graph", *points([p.depth for p in refine(moved_photos, priors, [[1], [0]], matches)], held))


def simulated(truth: Array, photo: Photo) -> MonoSource:
    """True disparity with a smooth bias of about 5% of its range, and blurred edges; for `photo` only."""
    known = truth > 0
    nearest = KDTree(np.argwhere(known)).query(np.argwhere(~known))[1]
    disparity = 1 / np.where(known, truth, 1)
    disparity[~known] = disparity[known][nearest]
    span, rng = np.ptp(np.quantile(disparity, [0.02, 0.98])), np.random.default_rng(0)
    for cells, size in (4, 0.05), (14, 0.015):
        field = rng.standard_normal((cells, cells), np.float32)
        disparity += span * size * cv2.resize(field, truth.shape[::-1], interpolation=cv2.INTER_CUBIC)
    mono = MonoMap(cv2.GaussianBlur(3 * disparity - 0.2, (0, 0), 1.2), "disparity")
    return lambda asked: mono if asked is photo else None


def cloud_errors(capture: Capture, priors: list[DepthPrior], truth: Array) -> list[float]:
    """Mean distances in mm: fused cloud to true surface, and back. Only where the truth was measured."""
    camera = capture.photos[0].camera
    true = camera.unproject(camera.pixel_centres(), truth)[truth > 0]
    fused = np.concatenate(
        [
            photo.camera.unproject(photo.camera.pixel_centres(), prior.depth)[prior.depth > 0]
            for photo, prior in zip(capture.photos, priors, strict=True)
        ]
    )
    inside, at, _ = sightings(camera, fused)
    fused = fused[inside[truth[at] > 0]]
    return [
        1000 * KDTree(b, balanced_tree=False, compact_nodes=False).query(a[::40])[0].mean()
        for a, b in ((fused, true), (true, fused))
    ]


def middlebury(data: Path) -> None:
    scores: dict[str, list[list[float]]] = {}
    for folder in sorted((data / "rgbd").glob("middlebury_*")):
        capture = load_capture(folder, CaptureSettings())
        stereo, photo = estimate_priors(capture, DepthSettings()), capture.photos[0]
        truth = cv2.imread(str(folder / "depth/im0.png"), cv2.IMREAD_UNCHANGED) / np.float32(1000)
        truth = cv2.resize(truth, photo.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        source = simulated(truth, photo)
        for label, prior, settings in [
            ("stereo", None, MergeSettings()),
            ("stereo, graph", None, MergeSettings(stereo_graph=True)),
            ("stereo and simulated prior", source, MergeSettings(graph=False)),
            ("stereo and simulated prior, graph", source, MergeSettings()),
        ]:
            priors = merge_priors(capture, stereo, prior, settings)
            depth = accuracy(priors[0].depth[truth > 0], truth[truth > 0])
            scores.setdefault(label, []).append(depth + cloud_errors(capture, priors, truth))
    heading("Middlebury at 512 px, mean", "rel. error %", "inliers %", "accuracy mm", "complete mm")
    for label, values in scores.items():
        row(label, np.mean(values, axis=0))


def speed(data: Path) -> None:
    photos = [
        Photo(photo.name, cv2.resize(photo.pixels, (512, 377)), photo.camera.resized(512, 377))
        for photo in load_capture(data / "rgbd/middlebury_motorcycle", CaptureSettings()).photos
    ]
    stereo = estimate_priors(Capture(tuple(photos), posed=True), DepthSettings())
    matches = stereo_matches([photo.camera for photo in photos], stereo, [[1], [0]])
    runs = []
    for _ in range(3):
        start = np.array([time.perf_counter(), time.process_time()])
        refine(photos, stereo, [[1], [0]], matches)
        runs.append(np.array([time.perf_counter(), time.process_time()]) - start)
    heading("The graph, best of 3", "seconds", "CPU seconds")
    row(f"2 views at 512x377, {len(matches)} matches", np.min(runs, axis=0))


def main(data: Path, /) -> None:
    for name in SETS:
        stages(data, name)
    for name in PAIRS:
        pair(data, name)
    middlebury(data)
    speed(data)


if __name__ == "__main__":
    tyro.cli(main)
