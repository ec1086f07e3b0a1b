"""Running a kernel on every core.

A parallel kernel takes a queue first and draws numbered jobs from it:

    for job in jobs(queue): ...

Each job writes its own outputs, and jobs are cut without regard to the thread count, so the
result has the same bits on any number of threads. Idle threads sleep rather than spin, so they do
not fight other libraries' pools or other programs.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from fewsplat.runtime.threads import thread_count


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count(), "fewsplat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run(kernel: Any, count: int, *arguments: Any) -> None:
    """Call `kernel(queue, *arguments)` on each thread, and return when jobs 0 to `count - 1` are done."""
    queue = np.array([0, count, 0], np.int64)  # next job, jobs in all, threads arrived
    helpers = [_pool().submit(kernel, queue, *arguments) for _ in range(min(thread_count(), count) - 1)]
    try:
        kernel(queue, *arguments)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


class _Jobs(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("jobs", types.int64)


@register_model(_Jobs)
class _JobsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Jobs) -> None:
        super().__init__(manager, kind, ir.IntType(64).as_pointer())


@intrinsic
def jobs(_: Any, queue: Any) -> Any:
    """Iterate over the jobs that no other thread has taken."""
    return _Jobs()(
        queue
    ), lambda context, builder, _, values: context.make_array(queue)(context, builder, values[0]).data


@lower_builtin("iternext", _Jobs)
@iternext_impl(RefType.UNTRACKED)
def _take(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    one = context.get_constant(types.int64, 1)
    job = builder.atomic_rmw("add", values[0], one, "monotonic")
    result.set_valid(builder.icmp_signed("<", job, builder.load(builder.gep(values[0], [one]))))
    result.yield_(job)


@intrinsic
def thread_index(_: Any, queue: Any) -> Any:
    """A number below `thread_count()` that no other thread of this run has. Ask once."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        counters = context.make_array(queue)(context, builder, values[0]).data
        one, two = (context.get_constant(types.int64, value) for value in (1, 2))
        return builder.atomic_rmw("add", builder.gep(counters, [two]), one, "monotonic")

    return types.int64(queue), generate
