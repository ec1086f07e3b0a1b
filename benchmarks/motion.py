"""Moving scenes: `python benchmarks/motion.py PANOPTIC [--parts ...]`.

PANOPTIC holds cam00 to cam07, a folder of frames each, and their COLMAP model: see docs/motion.md.
Times are processor seconds, so run it with NUMBA_NUM_THREADS=1.
"""

import logging
import shutil
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import tyro
from measure import heading, measure, row
from monocular import simulated

import fewsplat
from fewsplat.capture.rig.recording import load_recording
from fewsplat.capture.settings import CaptureSettings
from fewsplat.depth.mono.settings import MergeSettings
from fewsplat.depth.prior import VERIFIED
from fewsplat.evaluate.cameras import camera_errors
from fewsplat.evaluate.metrics import psnr
from fewsplat.pipeline import geometry, motion, rig
from fewsplat.pipeline.options import FitOptions
from fewsplat.train import seed, structure, surfels
from fewsplat.train.motion import backing, blocks, keyframes, monocular
from fewsplat.train.motion import seed as motion_seed
from fewsplat.train.motion.change import changed
from fewsplat.train.motion.plates import median

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import raycast_motion

RIGS = ("cam01", "cam05"), ("cam01", "cam05", "cam06"), ("cam01", "cam02", "cam04", "cam06")
PARTS = "quality", "ablation", "priors", "rigs", "length"
HELD_OUT = "cam03"
BACKBONES = {"backbone": (1, 1.3), "backbone, retuned": (4, 0.7)}
SCORES = "PSNR", "Moving pixels", "Exposure matched"


class Judge:
    """`fewsplat eval`'s two PSNRs; then the first again, with three gains fitted to the held-out camera."""

    def __init__(self, source, name=HELD_OUT):
        track = load_recording(source, CaptureSettings((name,))).tracks[0]
        self.photos = list(track.read(range(len(track.times))))
        still = median(self.photos[:: -(-len(self.photos) // 25)])
        self.moving = [changed(photo.pixels, still) for photo in self.photos]

    def __call__(self, scene_at, frames=None):
        frames = frames or range(len(self.photos))
        renders = np.array([scene_at(k).render(self.photos[k].camera).pixels for k in frames])
        photos, moving = np.array([self.photos[k].pixels for k in frames]), np.array(self.moving)[frames]
        gains = np.median((photos[0] + 1.0) / (renders[0] + 1.0), axis=(0, 1))
        matched = [psnr((render * gains).clip(0, 255), photo) for render, photo in zip(renders, photos, strict=True)]
        return (
            float(np.mean(list(map(psnr, renders, photos)))),
            psnr(renders, photos, moving),
            float(np.mean(matched)),
        )


def fit(source, views, *patches, **options):
    """The scene, and the seconds that it took."""
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(patch.object(*each))
        start = time.process_time()
        return fewsplat.fit(source, views=views, mono="none", **options), time.process_time() - start


def verified_only(module, name):
    def stereo_points(*arguments, function=getattr(module, name)):  # noqa: B008
        priors = function(*arguments)
        return [replace(p, depth=p.depth * (p.trust == VERIFIED), trust=p.trust & VERIFIED) for p in priors]

    return module, name, stereo_points


def backbone(source, views, background, moving):
    """Seeded from verified stereo alone, and grown by gradient alone, to any size.

    `background` and `moving` are factors on the steps of those two stages.
    """
    still, rest = motion.share_steps(load_recording(source, CaptureSettings(views)), FitOptions())
    patches = [
        verified_only(geometry, "estimate_priors"),
        verified_only(blocks, "moving_depth"),
        (seed.Seeder, "densify", lambda *_: None),
        (structure, "judge", lambda *_: None),
        (surfels, "MAX_GROWTH", 1e3),
        (sys.modules["fewsplat.pipeline.fit"], "share_steps", lambda *_: (background * still, round(moving * rest))),
    ]
    return fit(source, views, *patches, depth_loss=False, densify=True, backdrop=False)


def pop(scene, judge):
    """The change of the error from frame to frame where segments join, over that a frame earlier and later."""
    ratios = []
    for block in scene.motion.blocks[1:]:
        around = range(block.frames.start - 2, block.frames.start + 2)
        errors = [scene.render(judge.photos[k].camera, k).pixels.astype(int) - judge.photos[k].pixels for k in around]
        before, at, after = np.abs(np.diff(errors, axis=0)).mean(axis=(1, 2, 3))
        ratios.append(2 * at / (before + after))
    return float(np.mean(ratios))


def copy(source, folder, views, frames):
    """A recording with each camera's `frames(name)`, numbered from 0."""
    shutil.copytree(source / "sparse", folder / "sparse")
    for name in views:
        (folder / name).mkdir()
        for number, path in enumerate(sorted((source / name).iterdir())[frames(name)]):
            shutil.copy(path, folder / name / f"{number}{path.suffix}")
    return folder


def instant(source, folder, views, frame):
    shutil.copytree(source / "sparse", folder / "sparse", dirs_exist_ok=True)
    for name in views:
        shutil.copy(sorted((source / name).iterdir())[frame], folder / f"{name}.jpg")
    return fit(folder, views)


def megabytes(scene, folder):
    scene.save(folder / "size.safetensors")
    return (folder / "size.safetensors").stat().st_size / 1e6


def quality(source, scratch):
    judge = Judge(source)
    heading("Cameras", "Method", *SCORES, "Seconds", "MB")
    for views in RIGS:
        first, seconds = instant(source, scratch / f"still{len(views)}", views, 0)
        row(len(views), "first frame, still", *judge(lambda _, still=first: still), seconds, megabytes(first, scratch))
        for name, factors in BACKBONES.items():
            plain, seconds = backbone(source, views, *factors)
            row(len(views), name, *judge(plain.at), seconds, megabytes(plain, scratch))
        scene, seconds = fit(source, views)
        row(len(views), "fewsplat", *judge(scene.at), seconds, megabytes(scene, scratch))
        row(len(views), "flicker at the join, relative", pop(scene, judge), "", "", "", "")
    some = range(1, scene.frames, 7)
    row(4, "every seventh frame", *judge(scene.at, some), "", "")
    row(4, "those, each fitted alone", *judge(lambda k: instant(source, scratch / "alone", views, k)[0], some), "", "")
    late = copy(source, scratch / "late", views, lambda name: slice(3 * (name == "cam04"), None))
    row(4, "cam04 3 frames late", *judge(fit(late, views)[0].at), "", "")


def ablation(source, scratch):
    views = RIGS[1]
    source = copy(source, scratch / "short", (*views, HELD_OUT), lambda _: slice(16))
    judge = Judge(source)
    heading("3 cameras, 16 frames", *SCORES)
    for name, patches, options in [
        ("full", [], {}),
        ("no densification", [], {"densify": False}),
        ("no depth loss", [], {"depth_loss": False}),
        ("no pruning", [], {"prune": False}),
        ("pruning by opacity", [(structure, "DEPTH_SHARE", 0)], {}),
        ("pruning by depth", [(structure, "DEPTH_SHARE", 1)], {}),
        ("no mattes", [(backing, "MATTE", 0)], {}),
        ("no outlines", [(keyframes, "MATCHED", 0)], {}),
        ("no optical flow", [(motion_seed, "velocities", lambda points, _: 0 * points)], {}),
    ]:
        row(name, *judge(fit(source, views, *patches, **options)[0].at))


def priors(_, scratch):
    """The ray caster's true depth, with a simulated bias, stands in for a network."""
    width, frames, views = 256, 8, ("cam0", "cam3")
    source, every = raycast_motion.write(scratch / "cast", frames, width), [None, *range(frames)]
    truths = {
        n: [raycast_motion.still(n, width) if t is None else raycast_motion.frame(n, t, width) for t in every]
        for n in views
    }

    def network(photo):
        truth = min(truths[photo.stem], key=lambda view: np.abs(view.pixels - photo.pixels.astype(int)).sum())
        return simulated(truth.depth, photo)(photo)

    judge = Judge(source, "cam2")
    heading("Ray-cast, simulated prior", *SCORES)
    row("stereo only", *judge(fit(source, views)[0].at))
    for name, change in {
        "both": {},
        "monocular only": {"stereo": False},
        "no alignment": {"align": False},
        "no verification": {"verify": False},
    }.items():
        settings = MergeSettings(**change)
        patches = [(module, "open_source", lambda *_: network) for module in (geometry, monocular)]
        patches += (
            (geometry, "MergeSettings", lambda s=settings: s),
            (monocular, "MERGE", replace(settings, graph=False)),
        )
        row(name, *judge(fit(source, views, *patches)[0].at))


def rigs(source, _):
    heading("Cameras", "Solved from", "Rotation, degrees", "Baseline's direction, degrees", "Focal length, %")
    for views in RIGS:
        true = [track.first.camera for track in load_recording(source, CaptureSettings(views)).tracks]
        for name, pooled in ("one picture each", lambda *_: None), ("pooled matches", rig._pooled):
            with patch.object(rig, "_pooled", pooled):
                solved = rig.solve_rig(load_recording(source, CaptureSettings(views, unposed=True)), FitOptions())
            row(len(views), name, *camera_errors(true, [track.first.camera for track in solved.tracks]).values())


def length(_, scratch):
    heading("Frames, ray-cast at 256 px", "Seconds", "Peak MB")
    for frames in 30, 300:
        source = raycast_motion.write(scratch / f"long{frames}", frames, 256, names=raycast_motion.TRAINED)
        code = "import sys, time, fewsplat; fewsplat.fit(*sys.argv[1:], mono='none'); print(time.process_time())"
        run = measure(sys.executable, "-c", code, source, scratch / f"out{frames}")
        row(frames, float(run.lines[-1][1]), run.peak_mb)


def main(source: tyro.conf.Positional[Path], parts: tuple[str, ...] = PARTS):
    logging.disable(logging.WARNING)
    with TemporaryDirectory() as scratch:
        fit(raycast_motion.write(Path(scratch, "warm"), 4, 96), raycast_motion.TRAINED)  # loads the kernels
        for part in parts:
            globals()[part](source, Path(scratch))


if __name__ == "__main__":
    tyro.cli(main)
