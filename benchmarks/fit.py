"""Quality, time and peak memory of the whole `fit` command for each scene, and time for each stage.

python benchmarks/fit.py DATA [--scenes fern-3 ...] [--opensplat BINARY]

`--scenes` or `--gaussians` with nothing after it leaves that table out. `--peer-steps` is for a quick look.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import opensplat
import tyro
from measure import heading, measure, row
from splits import SPLITS

import fewsplat

STAGES = "capture", "cameras", "depth", "train", "write"


def ours(data, split, folder):
    source = data / split.folder
    run = measure(sys.executable, "-m", "fewsplat", "fit", source, "-o", folder, "--views", *split.train)
    return (run, json.loads((folder / "report.json").read_text()), fewsplat.eval(folder, source, views=split.test))


def main(
    data: tyro.conf.Positional[Path],
    scenes: tuple[str, ...] = tuple(SPLITS),
    opensplat_binary: Annotated[Path | None, tyro.conf.arg(name="opensplat")] = None,
    peer_scenes: tuple[str, ...] = ("narrow-3", "fern-3", "fox-3", "fern-all", "fox-all"),
    gaussians: tuple[int, ...] = (100_000, 1_000_000),
    peer_steps: int | None = None,
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        ours(data, SPLITS["narrow-3"], Path(scratch, "compile"))
        if scenes:
            heading("Scene", "PSNR", "SSIM", "Gaussians", "Steps", "Peak MB", "Seconds", *STAGES)
        for name in scenes:
            run, report, metrics = ours(data, SPLITS[name], Path(scratch, name))
            facts = metrics["psnr"], f"{metrics['ssim']:.3f}", f"{report['gaussians']:,}", report["steps"]
            row(name, *facts, round(run.peak_mb), run.seconds, *(float(report["seconds"][s]) for s in STAGES))
        if opensplat_binary and gaussians:
            compare_steps(opensplat_binary, data, gaussians, Path(scratch, "steps"))
        if opensplat_binary and peer_scenes:
            compare_fits(opensplat_binary, data, peer_scenes, peer_steps, Path(scratch, "fits"))


def compare_steps(binary, data, counts, scratch):
    heading("Gaussians", "OpenSplat step, ms", "fewsplat step, ms", "Times faster")
    for count in counts:
        split = SPLITS["narrow-3"]
        theirs, mine = opensplat.one_step(binary, data / split.folder, split, scratch / str(count), count)
        row(f"{count:,}", 1000 * theirs, 1000 * mine, theirs / mine)


def compare_fits(binary, data, scenes, peer_steps, scratch):
    heading("Scene", "Program", "PSNR", "SSIM", "Gaussians", "Peak MB", "Seconds", "Times fewsplat's")
    for name in scenes:
        split = SPLITS[name]
        mine, report, metrics = ours(data, split, scratch / f"ours-{name}")
        results = {"fewsplat": (mine, report["gaussians"], metrics)}
        steps = peer_steps or (3000 if name.endswith("-all") else 1000)
        results["OpenSplat"] = opensplat.whole_fit(binary, data / split.folder, split, scratch / name, steps)
        for program, (run, count, metrics) in results.items():
            facts = metrics["psnr"], f"{metrics['ssim']:.3f}", f"{count:,}", round(run.peak_mb)
            row(name, program, *facts, run.seconds, run.seconds / mine.seconds)


if __name__ == "__main__":
    tyro.cli(main, description=__doc__)
