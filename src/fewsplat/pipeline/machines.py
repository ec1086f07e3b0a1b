"""Where a command's jobs run."""

import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial

from fewsplat.kernels.device import current, using
from fewsplat.pipeline.options import DepthOptions
from fewsplat.pipeline.stages import code_digest
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.workers import cluster


@contextmanager
def machines(options: DepthOptions) -> Iterator[None]:
    """Compute on `--device`, here and on the workers of `--ray`."""
    # A card here says nothing of the workers'.
    with using("cpu" if options.ray and options.device == "auto" else options.device):
        if options.ray is None:
            yield
        else:
            with cluster(options.ray, current() == "cuda", partial(_on_worker, code_digest(), current())):
                yield


def _on_worker(code: str, device: str) -> AbstractContextManager[None]:
    if code != code_digest():
        raise InputError(f"{platform.node()} has another version of fewsplat; install the same one on every machine")
    return using(device)
