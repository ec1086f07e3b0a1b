"""`map` as Ray tasks."""

import logging
import re
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import islice
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError

from fewsplat.runtime.errors import InputError
from fewsplat.runtime.journal import Journal, replayed

_RETRIES = 3
_PATIENCE_S = 20
_MOST_CORES = 4  # for a job without a GPU: more jobs at once use a machine better than more threads in each


@contextmanager
def connected(address: str, gpu: bool, around: Callable[[], Any]) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` over the cluster. A program that has already joined one keeps its connection."""
    joined = ray.is_initialized()
    if not joined:
        _join(address)
    try:
        cores, slots = shares([node["Resources"] for node in ray.nodes() if node["Alive"]], gpu)
        threads = {"env_vars": {"NUMBA_NUM_THREADS": str(cores)}}
        # Without max_calls=0, Ray starts a new process for every job on a GPU.
        remote = ray.remote(num_cpus=cores, num_gpus=int(gpu), max_calls=0, max_retries=_RETRIES, runtime_env=threads)
        yield partial(
            _map, remote(_work), around, 2 * slots
        )  # twice, so that one slow job does not idle the other workers
    finally:
        if not joined:
            ray.shutdown()


def _join(address: str) -> None:
    host, _, port = address.rpartition(":")
    # Given anything else, Ray would start a cluster of its own.
    if address != "auto" and not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
        raise InputError(f"--ray {address} is not an address; give the HOST:PORT that `ray start` printed, or auto")
    try:
        if address != "auto":  # Ray tries a dead address for minutes
            socket.create_connection((host.strip("[]"), int(port)), _PATIENCE_S).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (OSError, RayError, RuntimeError, ValueError) as error:
        raise InputError(
            f"--ray {address} cannot be joined ({_cause(error)}); run this on a machine where `ray status` answers"
        ) from error


def shares(machines: list[dict[str, float]], gpu: bool) -> tuple[int, int]:
    """The cores that a job takes, and how many jobs can run at once."""
    usable = [
        (int(m["CPU"]), int(m.get("GPU", 0))) for m in machines if m.get("CPU", 0) >= 1 and m.get("GPU", 0) >= gpu
    ]
    if not usable:
        lacking = "GPU, which --device cuda needs" if gpu else "free core"
        raise InputError(f"The Ray cluster has no {lacking}; add a machine with `ray start --address`")
    cores = max(1, min(cpus // gpus if gpu else min(cpus, _MOST_CORES) for cpus, gpus in usable))
    return cores, sum(min(gpus, cpus) if gpu else cpus // cores for cpus, gpus in usable)


def _map(task: Any, around: Any, most: int, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    shared = ray.put(function)
    sent = (task.remote(around, shared, job) for job in jobs)
    waiting = deque(islice(sent, most))
    # After an error, the jobs in flight end with the connection. Cancelling one just as it finishes crashes Ray.
    while waiting:
        result = _result(waiting.popleft())
        waiting.extend(islice(sent, 1))
        yield result


def _work(around: Any, function: Callable[[Any], Any], job: Any) -> tuple[Any, list[str]]:
    # Ray hands over read-only arrays, for which numba would compile every kernel again.
    function, job = deepcopy((function, job))
    with around(), Journal() as journal:
        return function(job), journal.warnings


def _result(reference: Any) -> Any:
    try:
        result, warnings = ray.get(reference)
    except RayError as error:
        if isinstance(error, RayTaskError) and isinstance(error.cause, InputError | OSError | MemoryError):
            raise error.cause from None
        if missing := re.search(r"No module named \S+", str(error)):
            raise InputError(
                f"A worker cannot run the job ({missing[0]}); install fewsplat on every machine"
            ) from error
        if isinstance(error, RayTaskError):
            raise
        raise InputError(
            f"The Ray cluster lost a job ({_cause(error)}); check its memory, and run the same command again"
        ) from error
    return replayed(deepcopy(result), warnings)


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
