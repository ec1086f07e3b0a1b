"""Stereo's accuracy on the Middlebury pairs beside OpenCV's SGBM, and its time for three views.

Usage: python benchmarks/stereo.py DATA, where DATA holds rgbd/middlebury_* and static/fern.
"""

import time
from pathlib import Path

import cv2
import numpy as np
import tyro

from fewsplat.capture.load import load_capture
from fewsplat.capture.photo import Capture
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.estimate import estimate_priors
from fewsplat.depth.prior import VERIFIED
from fewsplat.geometry.arrays import Array


def sgbm_depth(capture: Capture, nearest: float) -> Array:
    """Depth of a rectified pair's left photo, 0 where there is none. SGBM is told the true range."""
    left, right = capture.photos
    scale = left.camera.fx * np.linalg.norm(left.camera.centre - right.camera.centre)
    offset = right.camera.cx - left.camera.cx
    matcher = cv2.StereoSGBM.create(
        numDisparities=16 * int(np.ceil((scale / nearest - offset) / 16)),
        blockSize=5,
        P1=600,
        P2=2400,
        disp12MaxDiff=1,
        uniquenessRatio=10,
        speckleWindowSize=100,
        speckleRange=2,
    )
    disparity = matcher.compute(left.pixels, right.pixels) / 16
    return (disparity >= 0) * scale / np.maximum(disparity + offset, 1e-6)


def accuracy(folder: Path) -> list[float]:
    """Shares within 3% of the truth for SGBM, for us and for our verified pixels; and the share verified."""
    capture = load_capture(folder, CaptureSettings(size=4096))
    truth = cv2.imread(str(folder / "depth/im0.png"), cv2.IMREAD_UNCHANGED) / 1000
    prior = estimate_priors(capture)[0]
    known, verified = truth > 0, prior.trust == VERIFIED
    theirs, ours = (np.abs(z - truth) < 0.03 * truth for z in (sgbm_depth(capture, truth[known].min()), prior.depth))
    return [theirs[known].mean(), ours[known].mean(), ours[known & verified].mean(), verified.mean()]


def main(data: Path, /) -> None:
    rows = {
        folder.name.removeprefix("middlebury_"): accuracy(folder) for folder in sorted(data.glob("rgbd/middlebury_*"))
    }
    if not rows:
        raise SystemExit(f"{data} has no rgbd/middlebury_* folders")
    print("| Pair | SGBM | fewsplat | Verified pixels | Share verified |\n|---|---|---|---|---|")
    for name, row in {**rows, "mean": np.mean(list(rows.values()), axis=0)}.items():
        print(f"| {name} |", *(f"{share:.1%} |" for share in row))

    capture = load_capture(data / "static/fern", CaptureSettings(views=("IMG_4027", "IMG_4036", "IMG_4045")))
    times = []
    for _ in range(3):
        wall, cpu = time.perf_counter(), time.process_time()
        estimate_priors(capture)
        times.append((time.perf_counter() - wall, time.process_time() - cpu))
    print("\nfern, 3 views at 512 px, median of 3: {:.2f} s, {:.2f} s of CPU".format(*np.median(times, axis=0)))


if __name__ == "__main__":
    tyro.cli(main)
