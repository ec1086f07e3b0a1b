"""Each splat export's size and test PSNR, after `splat-transform` has read it back.

python benchmarks/exports.py OUT INPUT TEST_VIEW ...
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import fewsplat


def main(out: str, source: str, *views: str) -> None:
    scene = fewsplat.Scene.load(out)
    print(f"{len(scene.gaussians):,} Gaussians of degree {scene.gaussians.degree}")
    print(f"scene   {fewsplat.eval(scene, source, views=views)['psnr']:.2f} dB")
    with TemporaryDirectory() as folder:
        back = Path(folder, "back.ply")
        for suffix in ".ply", ".splat", ".spz", ".sog":
            path = fewsplat.export(scene, Path(folder, "a" + suffix))
            subprocess.run(["splat-transform", "-q", "-w", "-g", "cpu", path, back], check=True, capture_output=True)
            theirs = replace(scene, gaussians=fewsplat.Scene.load(back).gaussians)
            ratio = Path(folder, "a.ply").stat().st_size / path.stat().st_size
            psnr = fewsplat.eval(theirs, source, views=views)["psnr"]
            print(f"{suffix:7} {psnr:.2f} dB, {ratio:.1f}x smaller")


if __name__ == "__main__":
    main(*sys.argv[1:])
