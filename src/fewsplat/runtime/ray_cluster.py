"""`map` as Ray tasks."""

import logging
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
from fewsplat.runtime.journal import Journal

log = logging.getLogger(__name__)

_RETRIES = 3
_MOST_CORES = 4  # for a job without a GPU: more jobs at once use a machine better than more threads in each


@contextmanager
def connected(address: str, device: str) -> Iterator[Callable[..., Iterator[Any]]]:
    """A `map` over the cluster. A program that has already joined one keeps its connection."""
    joined = ray.is_initialized()
    if not joined:
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError) as error:
            raise InputError(f"--ray {address} cannot be joined ({_cause(error)}); check `ray status`") from error
    try:
        cores, gpus, slots = _shares([node["Resources"] for node in ray.nodes() if node["Alive"]], device)
        threads = {"env_vars": {"NUMBA_NUM_THREADS": str(cores)}}
        task = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=_RETRIES, runtime_env=threads)(_work)
        yield partial(_map, task, 2 * slots)  # twice, so that one slow job does not idle the other workers
    finally:
        if not joined:
            ray.shutdown()


def _shares(machines: list[dict[str, float]], device: str) -> tuple[int, int, int]:
    """The cores and the GPUs that a job takes, and how many jobs can run at once."""
    machines = [machine for machine in machines if machine.get("CPU", 0) >= 1]
    if device != "cpu" and (with_gpus := [machine for machine in machines if machine.get("GPU", 0) >= 1]):
        cores = max(1, min(int(machine["CPU"] // machine["GPU"]) for machine in with_gpus))
        return cores, 1, sum(int(machine["GPU"]) for machine in with_gpus)
    if device == "cuda" or not machines:
        lacking = "GPU, which --device cuda needs" if machines else "worker"
        raise InputError(f"The Ray cluster has no {lacking}; add a machine with `ray start --address`")
    cores = min(_MOST_CORES, *(int(machine["CPU"]) for machine in machines))
    return cores, 0, sum(int(machine["CPU"] // cores) for machine in machines)


def _map(task: Any, most: int, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
    shared = ray.put(function)
    sent = (task.remote(shared, job) for job in jobs)
    waiting = deque(islice(sent, most))
    try:
        while waiting:
            result = _result(waiting[0])
            waiting.popleft()
            waiting.extend(islice(sent, 1))
            yield result
    finally:
        for unwanted in waiting if ray.is_initialized() else ():
            ray.cancel(unwanted)


def _work(function: Callable[[Any], Any], job: Any) -> tuple[Any, list[str]]:
    # Ray hands over read-only arrays, for which numba would compile every kernel again.
    function, job = deepcopy((function, job))
    with Journal() as journal:
        return function(job), journal.warnings


def _result(reference: Any) -> Any:
    try:
        result, warnings = ray.get(reference)
    except RayTaskError as error:
        if isinstance(error.cause, InputError | OSError | MemoryError):
            raise error.cause from None
        raise
    except RayError as error:
        raise InputError(
            f"The Ray cluster could not finish a job ({_cause(error)}); check its memory, and that each machine has "
            "this fewsplat, and run the same command again"
        ) from error
    for warning in warnings:
        log.warning("%s", warning)
    return deepcopy(result)


def _cause(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
