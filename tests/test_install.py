"""The package as pip installs it, run away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import raycast

ROOT = Path(__file__).parents[1]


def pip(*arguments):
    """With the setuptools that torch brought, so that no registry is needed."""
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--disable-pip-version-check"
    subprocess.run([sys.executable, "-m", "pip", *arguments, "--quiet", *offline], check=True)


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_is_whole_and_compiles_once_into_the_users_cache(tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "src/fewsplat", source / "src/fewsplat", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    if route == "wheel":
        pip("wheel", source, "--wheel-dir", tmp_path)
        pip("install", "--target", site, *tmp_path.glob("*.whl"))
    else:
        for command in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm test"):
            subprocess.run(["git", *command.split()], cwd=source, check=True)
        pip("install", "--target", site, f"git+{source.as_uri()}")
    assert files(site / "fewsplat") == files(source / "src/fewsplat")

    raycast.write(tmp_path / "photos", raycast.views(3))
    environment = os.environ | {
        "PYTHONPATH": str(site),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "NUMBA_CACHE_DIR": "",
    }
    printed = [
        subprocess.check_output(
            [site / "bin/fewsplat", "fit", "photos", "-o", out], cwd=tmp_path, env=environment, text=True
        )
        for out in ("first", "second")
    ]
    assert ["Compiling" in text for text in printed] == [True, False]
    assert (tmp_path / "second/scene.ply").stat().st_size > 1e6
    assert files(site / "fewsplat") == files(source / "src/fewsplat")
