"""A program that starts a Ray cluster of two nodes on loopback, runs jobs on it, and writes what it saw.

Ray takes over the process that joins it, so this is not done within pytest's.
"""

import json
import logging
import os
import signal
import sys
import time
from contextlib import nullcontext, suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import ray
from ray.cluster_utils import Cluster

from fewsplat.cli.main import main
from fewsplat.depth.stereo import groups
from fewsplat.runtime import ray_cluster
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal
from fewsplat.runtime.workers import cluster, spread

FOLDER = Path(sys.argv[1])
WORK = ray_cluster._work
# However slow the machine, Ray is to take nothing for dead that the test did not kill.
PATIENT = {
    "health_check_failure_threshold": 1000,
    "worker_register_timeout_seconds": 1000,
    "agent_register_timeout_ms": 1_000_000,
    "memory_monitor_refresh_ms": 0,
    "enable_worker_prestart": False,
    "enable_metrics_collection": False,
}


def start():
    nodes = Cluster()
    # Even without a dashboard or usage statistics, Ray starts a server that asks the clouds' metadata addresses.
    with patch.object(ray._private.node.Node, "start_api_server"):
        each = {"num_cpus": 1, "num_gpus": 1, "node_ip_address": "127.0.0.1", "include_log_monitor": False}
        nodes.add_node(**each, include_dashboard=False, no_monitor=True, _system_config=PATIENT)
        nodes.add_node(**each)
    return nodes


def mortal(name, *arguments):
    """The second job of a command loses its worker, with the work done and the result not yet sent."""
    result = WORK(*arguments)
    for number in count():
        with suppress(FileExistsError):
            (FOLDER / f"job-{name}-{number}").touch(exist_ok=False)
            break
    if number == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return result


def meet(job):
    """Neither of two jobs ends until both have begun, so each needs a node of its own."""
    (FOLDER / f"met-{job}").touch()
    while len(list(FOLDER.glob("met-*"))) < 2:
        time.sleep(0.05)
    return ray.get_runtime_context().get_node_id(), os.environ["CUDA_VISIBLE_DEVICES"], os.environ["NUMBA_NUM_THREADS"]


def grumble(shared, job):
    if job == 9:
        raise InputError("nine")
    logging.getLogger("fewsplat").warning("job %d", job)
    return shared * job if shared.flags.writeable else None


def small_jobs():
    seen, jobs = {"met": list(spread(meet, range(2)))}, count()
    with Journal() as journal:
        results = spread(partial(grumble, np.ones(1)), jobs)
        seen["results"] = [each.item() for each in islice(results, 3) if each.flags.writeable]
        seen["taken"], seen["warnings"] = next(jobs), list(journal.warnings)
        try:
            list(results)
        except InputError as error:
            seen["error"] = str(error)
    return seen


if __name__ == "__main__":
    nodes = start()
    try:
        with cluster(nodes.address, True, nullcontext):  # no card is needed to be given one
            seen = small_jobs()
            # The commands keep this connection, and so its workers, which are slow to start.
            groups.PIXELS = 0
            for name, command in json.loads(sys.argv[2]).items():
                ray_cluster._work = lambda *arguments, name=name: mortal(name, *arguments)
                seen[name] = main([*command, "--ray", nodes.address])
        (FOLDER / "seen.json").write_text(json.dumps(seen))
    finally:
        nodes.shutdown()
