"""Time and memory at ten times the photos, pixels and Gaussians, and on two cores against one (Linux only).

python benchmarks/scale.py [--tables photos pixels gaussians threads] [--shrink 4]

The input is generated: see street.py. `--shrink` divides each table's amount, for a quick look.
"""

import json
import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import street
import tyro
from measure import heading, measure, row

import fewsplat
from fewsplat.train.colour import PlainColour, gaussians
from fewsplat.train.exposure import Exposure
from fewsplat.train.poses import Poses
from fewsplat.train.schedule import Schedule
from fewsplat.train.step import Trainer
from fewsplat.train.surfels import surfels
from fewsplat.train.table import Table
from fewsplat.train.view import View

FIT = "PSNR", "Steps", "Gaussians", "Stored MB", "Peak MB", "Seconds"


def fitted(source, test, *options):
    """The cells of `FIT`, for the whole command."""
    with tempfile.TemporaryDirectory() as name:
        out = Path(name)
        run = measure(sys.executable, "-m", "fewsplat", "fit", source, "-o", out, "--mono", "none", *options)
        report, stored = json.loads((out / "report.json").read_text()), (out / "scene.safetensors").stat().st_size
        psnr = fewsplat.eval(out, test)["psnr"]
    return psnr, report["steps"], report["gaussians"], round(stored / 2**20), round(run.peak_mb), run.seconds


def many_gaussians(count, steps=8):
    """Print the median ms of a step and of a render, the seconds to save and load, and the stored MB.

    The Gaussians tile the wall in three photos, so they shrink as their number grows.
    """
    photos, random, table = [street.photo_at(i, 512, 512) for i in range(3)], np.random.default_rng(0), Table()
    camera = photos[1].camera
    for part in np.diff(np.linspace(0, count, 30).astype(int)):
        centres = random.uniform(0, (camera.width, camera.height), (part, 2))
        sides = np.full(part, 1.5 * np.sqrt(camera.width * camera.height / count))
        depth, facing = street.WALL * random.uniform(0.99, 1.01, part), np.tile(np.float32([0, 0, -1]), (part, 1))
        table.append(surfels(camera, centres, sides, random.random((part, 3)), depth, facing))
    table.sort()
    trainer = Trainer(table, PlainColour(0), Exposure(np.zeros((3, 3)), 1e-3), Poses([p.camera for p in photos]), 0)
    views, rates = [View.of(*pair) for pair in enumerate(photos)], Schedule(1, 1, 0).rates(0)
    step = _median(lambda i: trainer.step(views[i % 3], {k: v / 100 for k, v in rates.items()}, 0.05), steps)
    scene = fewsplat.Scene(gaussians(table))
    render = _median(lambda i: scene.render(photos[i % 3].camera), steps)
    with tempfile.TemporaryDirectory() as name:
        file = Path(name, "scene.safetensors")
        stored = _median(lambda _: (scene.save(file), fewsplat.Scene.load(file)), 3)
        print(json.dumps([1000 * step, 1000 * render, stored, round(file.stat().st_size / 2**20)]))


def _median(function, repeats):
    times = [time.perf_counter()]
    for index in range(repeats):
        function(index)
        times.append(time.perf_counter())
    return float(np.median(np.diff(times)))


def stepped(count, steps=8):
    """What `many_gaussians` prints, and its peak MB, from a process of its own."""
    code = f"import sys; sys.path[:0] = sys.argv[1:]; import scale; scale.many_gaussians({count}, {steps})"
    run = measure(sys.executable, "-c", code, Path(__file__).parent)
    return *json.loads(run.lines[-1][1]), round(run.peak_mb)


def compared(title, columns, results):
    """Two rows, by amount, and their ratios."""
    heading(title, *columns)
    rows = []
    for amount, cells in results:
        rows.append(cells)
        row(amount, *(f"{cell:,}" if isinstance(cell, int) else cell for cell in cells))
    row("Ratio", *("" if name == "PSNR" else b / max(a, 1e-9) for name, a, b in zip(columns, *rows, strict=True)))


@contextmanager
def cores(count):
    """Child processes, with all their libraries' threads, get only this many."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def main(tables: tuple[str, ...] = ("photos", "pixels", "gaussians", "threads"), shrink: int = 1) -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        few = street.write(scratch / "few", 3, 512, 512)
        fitted(*few, "--steps", "1")  # compiles
        if "photos" in tables:
            walks = ((n, street.write(scratch / str(n), n, 512, 512)) for n in (30 // shrink, 300 // shrink))
            compared("Photos", FIT, ((n, fitted(*walk)) for n, walk in walks))
        if "pixels" in tables:
            sizes = [round(2048 / (times * shrink) ** 0.5) for times in (10, 1)]
            large = street.write(scratch / "large", 3, 4000, sizes[1])
            compared("`--size`", FIT, ((size, fitted(*large, "--size", str(size))) for size in sizes))
        if "gaussians" in tables:
            columns = "Step, ms", "Render, ms", "Save and load, s", "Stored MB", "Peak MB"
            compared("Gaussians", columns, ((f"{n:,}", stepped(n)) for n in (300_000 // shrink, 3_000_000 // shrink)))
        if "threads" in tables:
            dense, times = street.write(scratch / "dense", 12, 512, 512), []
            for count in (1, 2):
                with cores(count):
                    times.append([stepped(300_000, 24)[0], fitted(*few)[-1], fitted(*dense)[-1]])
            heading("Work", "One core", "Two cores", "Times faster")
            labels = "A step of 300,000 Gaussians, ms", "The whole fit of 3 photos, s", "The whole fit of 12 photos, s"
            for label, one, two in zip(labels, *times, strict=True):
                row(label, one, two, one / two)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
