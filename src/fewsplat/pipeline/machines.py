"""Where a command's jobs run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fewsplat.kernels.device import using
from fewsplat.pipeline.options import DepthOptions
from fewsplat.runtime.workers import cluster


@contextmanager
def machines(options: DepthOptions) -> Iterator[None]:
    """Compute on `--device`, here and on the workers of `--ray`."""
    with using(options.device), cluster(options.ray, options.device == "cuda", partial(using, options.device)):
        yield
