"""Running a command and measuring it, and printing Markdown tables."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mb: float
    lines: list[tuple[float, str]]  # what it printed, and when


def measure(*command):
    # A child's peak memory starts from its parent's, so a small Python stands between this process and it.
    relay = (
        "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", relay, *map(os.fspath, command)], stdout=subprocess.PIPE, text=True
    ) as child:
        lines = [(time.perf_counter(), line.strip()) for line in child.stdout]
    if child.returncode:
        raise SystemExit(f"{command[0]} failed")
    seconds, peak = map(float, lines.pop()[1].split())
    return Run(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), lines)


def heading(*cells):
    print()
    row(*cells)
    print("|" + "---|" * len(cells))


def row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)
