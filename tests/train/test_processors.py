"""The same training under other thread counts and other vector instructions, each in a process of its own."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import raycast

import fewsplat
from fewsplat.evaluate.metrics import psnr

FIT = "import sys, fewsplat; fewsplat.fit(sys.argv[1], steps=12, mono='none').save(sys.argv[2])"


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    folder = raycast.write(tmp_path_factory.mktemp("input"), raycast.views(3))

    def run(**environment):
        target = Path(tmp_path_factory.mktemp("out"), "scene.safetensors")
        subprocess.run([sys.executable, "-c", FIT, folder, target], env=os.environ | environment, check=True)
        return target

    return run


def test_any_number_of_threads_gives_the_same_bytes(fit):
    assert fit(NUMBA_NUM_THREADS="1").read_bytes() == fit(NUMBA_NUM_THREADS="5").read_bytes()


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs an x86 processor")
def test_avx2_gives_the_same_picture(fit):
    features = "+avx2,+fma,+bmi,+bmi2,+lzcnt"
    scenes = map(fewsplat.Scene.load, (fit(), fit(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=features)))
    native, narrow = (scene.render(scene.shots[1].camera).pixels for scene in scenes)
    assert np.ptp(native) > 100 and psnr(native, narrow) > 35
