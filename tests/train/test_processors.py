"""The same training under other thread counts and other vector instructions, each in a process of its own."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest
import raycast

import fewsplat
from fewsplat.evaluate.metrics import psnr
from fewsplat.raster.cpu.blend import blend_backward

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


def test_blending_compiles_to_neon_vectors():
    """No Arm processor is needed to see that the lanes are portable: the same IR is built for one."""
    blend, buffers = numba.njit(error_model="numpy", _nrt=False)(blend_backward(4).py_func), np.zeros(3, np.int64)
    plane, table = np.zeros((5, 32, 32), np.float32), np.zeros((1, 16), np.float32)
    blend(buffers, buffers, buffers, table, buffers, plane, plane, table, table)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple("aarch64-unknown-linux-gnu").create_target_machine(opt=2)
    module = llvm.parse_assembly(blend.inspect_llvm(blend.signatures[0]))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    assert len(re.findall(r"fmla\s+v\d+\.4s", machine.emit_assembly(module))) > 40
