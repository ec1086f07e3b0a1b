"""Jobs on a Ray cluster of two nodes, one of whose workers is killed during each command."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import raycast
import raycast_motion as moving

import fewsplat
from fewsplat.cli.main import main
from fewsplat.depth.stereo import groups
from fewsplat.evaluate.metrics import psnr
from fewsplat.pipeline import machines
from fewsplat.runtime.workers import spread

VIEWS = raycast.views(7, step=4.0)
ONLY_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def commands(folder, out):
    def command(name, *arguments, mono="none"):
        return list(map(str, [*arguments, "-o", out / name, "--mono", mono]))

    return {
        "photos": command("photos", "fit", folder / "photos", "--steps", 24, mono=folder / "maps"),
        "recording": command("recording", "fit", folder / "recording", "--steps", 60, "--keyframe-gap", 1),
        "batch": command("batch", "batch", folder / "pair", folder / "empty", "--steps", 4),
    }


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """The folder with the results of `local` and `ray`, and what was seen on the cluster."""
    pytest.importorskip("ray")
    folder = tmp_path_factory.mktemp("cluster")
    raycast.write(folder / "photos", [*VIEWS[:3], *VIEWS[4:]])
    raycast.write(folder / "pair", VIEWS[::4])
    moving.write(folder / "recording", 9, width=96, names=moving.TRAINED)
    (folder / "empty").mkdir(), (folder / "maps").mkdir()
    for number, view in enumerate(VIEWS):
        np.save(folder / f"maps/{number}.npy", view.depth)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "PIXELS", 0)
        assert [main(command) for command in commands(folder, folder / "local").values()] == [0, 0, 2]
    program = sys.executable, Path(__file__).with_name("on_cluster.py")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:  # a socket's path has at most 107 bytes
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
        environment |= ONLY_LOOPBACK | {"RAY_TMPDIR": short, "CUDA_VISIBLE_DEVICES": "0"}
        environment["RAY_AUTH_TOKEN"] = secrets.token_hex()  # or Ray would write one into the home folder
        arguments = folder, json.dumps(commands(folder, folder / "ray"))
        subprocess.run([*program, *arguments], env=environment, check=True, timeout=1200)
    return folder, json.loads((folder / "seen.json").read_text())


@pytest.mark.parametrize("name", ["photos", "recording", "batch"])
def test_a_cluster_that_loses_a_worker_gives_the_local_result(runs, name):
    folder, seen = runs
    assert seen[name] == (2 if name == "batch" else 0) and (folder / f"job-{name}-2").exists()
    truth, frame = (moving.frame("cam2", 7, 96), 7) if name == "recording" else (VIEWS[3], 0)
    scenes = [next((folder / where / name).rglob("scene.safetensors")) for where in ("local", "ray")]
    local, remote = (psnr(fewsplat.Scene.load(s).render(truth.camera, frame).pixels, truth.pixels) for s in scenes)
    assert local > 20 and remote == pytest.approx(local, abs=0.1)
    assert scenes[0].read_bytes() == scenes[1].read_bytes()


def test_both_nodes_work_each_with_its_gpu_and_its_share_of_the_cores(runs):
    first, second = runs[1]["met"]
    assert first[0] != second[0] and first[1:] == second[1:] == ["0", "1"]


def test_results_warnings_and_errors_arrive_in_order_and_few_jobs_are_taken_ahead(runs):
    seen = runs[1]
    assert seen["results"] == [0, 1, 2] and seen["warnings"] == ["job 0", "job 1", "job 2"]
    assert seen["taken"] == 3 + 4 and seen["error"] == "nine"


def test_without_a_cluster_a_job_is_taken_when_its_result_is_wanted():
    jobs = iter([-1, -2, -3])
    assert next(spread(abs, jobs)) == 1 and next(jobs) == -2


def test_jobs_share_out_the_cores_and_gpus():
    shares = pytest.importorskip("fewsplat.runtime.ray_cluster").shares
    nodes = [{}, {"CPU": 8}, {"CPU": 32, "GPU": 4}, {"CPU": 24, "GPU": 4}]
    assert shares(nodes, gpu=False) == (4, 16) and shares(nodes, gpu=True) == (6, 8)
    with pytest.raises(fewsplat.InputError, match="no GPU"):
        shares(nodes[:2], gpu=True)


def test_a_wrong_address_is_one_line(tmp_path):
    pytest.importorskip("ray")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(fewsplat.InputError, match="cannot be joined"):
            fewsplat.fit(tmp_path, ray=f"127.0.0.1:{deaf.getsockname()[1]}")
    with pytest.raises(fewsplat.InputError, match="is not an address"):
        fewsplat.fit(tmp_path, ray="127.0.0.1:port")


def test_a_missing_ray_is_named_with_its_install_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "fewsplat.runtime.ray_cluster", raising=False)
    with pytest.raises(fewsplat.InputError, match=r'needs ray; .*pip install "\.\[ray\]"'):
        fewsplat.fit(tmp_path, ray="127.0.0.1:port")


def test_a_worker_with_other_code_refuses_the_job():
    with pytest.raises(fewsplat.InputError, match="another version"):
        machines._on_worker("0" * 16, "cpu")
