import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def splat_transform():
    """Convert a file with PlayCanvas's program, an independent reader and writer."""
    if not (program := shutil.which("splat-transform")):
        pytest.skip("splat-transform is not on PATH: npm install --global @playcanvas/splat-transform@2.7.1")

    def convert(source, target):
        subprocess.run([program, "-q", "-w", "-g", "cpu", source, target], check=True, capture_output=True)
        return target

    return convert
