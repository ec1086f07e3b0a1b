"""Faults that Triton's interpreter would hide: stray accesses, races between programs, and waits in a CUDA graph."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fewsplat.kernels.device import interpreted

_NOBODY, _SEVERAL = -1, -2


def _flat(value):
    return [leaf for part in value for leaf in _flat(part)] if isinstance(value, tuple) else [value]


def _extent(tensor):
    """The bytes from its first element to the end of its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return (last + 1) * tensor.element_size() * (tensor.numel() > 0)


class _Launch:
    """Which program has read, written and added to each four bytes of the tensors in the arguments."""

    def __init__(self, arguments):
        flat = _flat(arguments)
        assert not any(isinstance(x, np.ndarray) for x in flat), "a kernel was handed a host array"
        spans = [(x.data_ptr(), _extent(x)) for x in flat if torch.is_tensor(x)]
        spans.sort(key=lambda span: -span[1])  # a view's accesses count as those of what it is part of
        kinds = "read", "write", "add"
        self._owners = {span: {k: np.full((span[1] + 3) // 4, _NOBODY) for k in kinds} for span in spans}

    def touch(self, kind, addresses, program):
        if not addresses.size:
            return
        low, high = addresses.min(), addresses.max()
        homes = [(start, size) for start, size in self._owners if start <= low and high < start + size]
        assert homes, f"a {kind} outside the arguments"
        owners, words = self._owners[homes[0]], (addresses - homes[0][0]) >> 2
        for other, owner in owners.items():
            earlier = owner[words]
            foreign = (earlier != _NOBODY) & (earlier != program)
            assert other == kind != "write" or not foreign.any(), f"a {kind} races with another program's {other}"
            if other == kind:
                owner[words] = np.where(foreign, _SEVERAL, program)


@contextmanager
def watched():
    """Fail on either fault in the launches of this block. On a card it does nothing."""
    from triton.runtime.interpreter import interpreter_builder as builder

    from fewsplat.kernels.gpu import GpuKernel

    launch, call = None, GpuKernel.__call__

    def start(kernel, programs, *arguments, **options):
        nonlocal launch
        launch = _Launch(arguments)
        call(kernel, programs, *arguments, **options)

    def checked(name, kind, pointers, mask):
        plain = getattr(builder, name)

        def access(*arguments):
            program = np.ravel_multi_index(builder.grid_idx, builder.grid_dim)
            launch.touch(kind, arguments[pointers].data[arguments[mask].data != 0].astype(np.int64), program)
            return plain(*arguments)

        return patch.object(builder, name, access)

    with ExitStack() as stack:
        if interpreted():
            stack.enter_context(patch.object(GpuKernel, "__call__", start))
            stack.enter_context(checked("create_masked_load", "read", 0, 1))
            stack.enter_context(checked("create_masked_store", "write", 0, 2))
            stack.enter_context(checked("create_atomic_rmw", "add", 1, 3))
        yield


@contextmanager
def recordable():
    """Fail if a step that a CUDA graph would record reads a tensor's value, or uploads one."""
    from fewsplat.train.gpu.steps import GpuSteps

    if not interpreted():  # on a card the graph itself refuses
        yield
        return
    used = set()

    class Calls(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), options=None):
            used.add(function.__name__.split(".")[0])
            return function(*arguments, **options or {})

    def replay(step):
        with Calls():
            step()

    with patch.object(GpuSteps, "_recorded", lambda _, step: lambda: replay(step)):
        yield
    assert "sort" in used and not used & {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh"}
