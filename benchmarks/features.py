"""Seconds for every feature, through the command line and through Python, on a small input and a large one.

python benchmarks/features.py DATA [--rows fit export ...] [--sizes small] [--ways python]

A row is chosen if its name contains one of `--rows`. The command line's time is that of the whole process.
Python's is that of one call in a process that has made a call of that kind before.
"""

import io
import itertools
import json
import logging
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal

import tyro
from measure import heading, row

import fewsplat
from fewsplat.cli.main import COMMANDS
from fewsplat.pipeline.view import open_viewer

EXPORTS = ".ply", ".splat", ".spz", ".sog", ".glb", ".html", ".points.ply", ".mesh.ply", ".obj", ".json"
FEWSPLAT = sys.executable, "-m", "fewsplat"


@dataclass(frozen=True)
class Job:
    """One command, which can be run either way."""

    command: str
    inputs: tuple[Path, ...]
    options: dict = field(default_factory=dict)
    suffix: str = ""

    def shell(self, output):
        words = [self.command, *self.inputs, "-o", f"{output}{self.suffix}"]
        for name, value in self.options.items():
            values = [] if value is True else value if isinstance(value, tuple) else [value]
            words += [f"--{name.replace('_', '-')}", *values]
        finished = subprocess.run([*FEWSPLAT, *map(str, words)], capture_output=True, text=True)
        if finished.returncode:
            raise SystemExit(finished.stderr)

    def python(self, output):
        getattr(fewsplat, COMMANDS[self.command][0])(*self.inputs, f"{output}{self.suffix}", **self.options)


@dataclass(frozen=True)
class Load:
    """A scene, from its file to a picture."""

    file: Path
    fit: Path

    def shell(self, output):
        Job("render", (self.file,), {"cameras": self.fit / "sparse/0"}).shell(output)

    def python(self, _):
        fewsplat.Scene.load(self.file)


@dataclass(frozen=True)
class Viewing:
    """No browser is timed: the command runs until it serves the scene, and Python until it has the first picture."""

    fit: Path

    def shell(self, _):
        pipe = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*FEWSPLAT, "view", self.fit], **pipe) as child:
            next(line for line in child.stdout if "Ctrl-C" in line)
            child.terminate()

    def python(self, _):
        scene, viewer = fewsplat.Scene.load(self.fit), open_viewer(self.fit)
        viewer.show(scene, {})
        viewer.painter.picture(scene.shots[0].camera)
        return viewer.close


@dataclass(frozen=True)
class StartUp:
    words: tuple[str, ...]
    code: str

    def shell(self, _):
        subprocess.run([*FEWSPLAT, *self.words], capture_output=True, check=True)

    def python(self, _):
        subprocess.run([sys.executable, "-c", self.code], check=True)


def features(data, scratch):
    """By name, a function that takes 0 for the small input or 1 for the large, and gives the job."""

    def stems(folder, count, every=1):
        return tuple(sorted(path.stem for path in (data / folder / "images").iterdir())[::every][:count])

    def fit(folder, counts, every=1, **options):
        views = (stems(folder, count, every) for count in counts)
        return [Job("fit", (data / folder,), {"mono": "none", "views": each} | options) for each in views].__getitem__

    def draft(path, few):
        """The small input is a few of the frames or cameras."""
        given = {"mono": "none", "quality": "draft"}
        return lambda large: Job("fit", (data / path,), given if large else given | {"views": few})

    posed = fit("rgbd/hololens", (3, 12))

    @cache
    def scene(large):
        posed(large).python(scratch / f"scene{large}")
        return scratch / f"scene{large}"

    def export(suffix, large):
        return Job("export", (scene(large),), suffix=suffix)

    def load(suffix, large):
        return Load(fewsplat.export(scene(large), scratch / f"stored{large}{suffix}"), scene(large))

    def complete(large):
        folder, file = data / "rgbd/kitti_completion", "val_4"
        pair = folder / f"images/{file}.jpg", folder / f"velodyne_raw/{file}.png"
        if large:
            return Job("complete", (data / "rgbd/hololens/images", data / "rgbd/hololens/depth"))
        return Job("complete", pair, {"depth_scale": 256.0}, ".npy")

    rows = {
        "start-up": [StartUp(("--help",), "import fewsplat"), StartUp(("fit", "-h"), "from fewsplat import fit")],
        "fit, cameras given": posed,
        "fit, cameras solved": fit("static/phone_photos", (3, 6)),
        "fit, one video": draft("static/apple_video/apple.mp4", ("frame_00000", "frame_00010", "frame_00020")),
        "fit, monocular maps": fit(
            "mono/lightfield", (3, 5), 2, mono=str(data / "mono/lightfield/video_depth_anything")
        ),
        "fit, sensor depth": fit("rgbd/redkitchen", (1, 4), sensor_depth=data / "rgbd/redkitchen/depth"),
        "fit, lighting": fit("static/british_museum", (3, 4), lighting="outdoor"),
        "fit, motion": draft("dynamic/pose2sim_balance", ("cam00", "cam01")),
        "depth": lambda large: replace(posed(large), command="depth"),
        "complete": complete,
        "render, pictures": lambda large: Job("render", (scene(large),), {"cameras": data / "rgbd/hololens"}),
        "render, video": lambda large: Job("render", (scene(large),)),
        "eval": lambda large: Job("eval", (scene(large), data / "rgbd/hololens")),
        **{f"export {suffix}": partial(export, suffix) for suffix in EXPORTS},
        "load a fit": lambda large: Load(scene(large), scene(large)),
        **{f"load {suffix}": partial(load, suffix) for suffix in EXPORTS[:4]},
        "view": lambda large: Viewing(scene(large)),
    }
    return {name: jobs.__getitem__ if isinstance(jobs, list) else jobs for name, jobs in rows.items()}


def warming(job):
    """The least of a job that still imports and compiles what it needs."""
    is_fit = isinstance(job, Job) and job.command == "fit"
    return replace(job, options=job.options | {"size": 256, "steps": 12}) if is_fit else job


def timed(function, folder):
    """Seconds, and the stages' seconds if there is a report."""
    folder.mkdir()
    start = time.perf_counter()
    afterwards = function(folder / "out")
    seconds, report = time.perf_counter() - start, folder / "out/report.json"
    stages = json.loads(report.read_text())["seconds"] if report.exists() else {}
    if afterwards:
        with redirect_stdout(io.StringIO()):  # viser says that it has stopped
            afterwards()
    shutil.rmtree(folder)
    return seconds, stages


def main(
    data: tyro.conf.Positional[Path],
    rows: tuple[str, ...] = ("",),
    sizes: tuple[Literal["small", "large"], ...] = ("small", "large"),
    ways: tuple[Literal["shell", "python"], ...] = ("shell", "python"),
) -> None:
    logging.getLogger("fewsplat").setLevel(logging.ERROR)
    columns = list(itertools.product(sizes, ways))
    heading("Feature", *(f"{size.title()}, {way}" for size, way in columns), "Longest stage")
    with tempfile.TemporaryDirectory() as name:
        for feature, job in features(data, Path(name)).items():
            if any(word in feature for word in rows):
                timed(warming(job(0)).python, Path(name, "run"))
                results = [timed(getattr(job(int(size == "large")), way), Path(name, "run")) for size, way in columns]
                total, stages = results[-1]
                longest = max(stages, key=stages.get, default=None)
                share = f"{longest}, {stages[longest] / total:.0%}" if longest else ""
                row(feature, *(seconds for seconds, _ in results), share)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
