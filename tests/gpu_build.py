"""Compiles every GPU kernel for a card that is not here, and prints what each needs.

    python tests/gpu_build.py 80 90

Small workloads run with each launch replaced by its compilation, so a kernel gets the argument types that it gets in
use. What they compute is meaningless.
"""

import importlib
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

os.environ.pop("TRITON_INTERPRET", None)
os.environ["TRITON_DEFAULT_FP_FUSION"] = "0"  # as from Triton 3.10

import numpy as np
import raycast
import torch
import triton
from triton.backends.compiler import GPUTarget

import fewsplat
from fewsplat.kernels import device, gpu

device.interpreted = lambda: True  # for all but the kernels: tensors stay on the CPU, and no graph is recorded
torch.use_deterministic_algorithms(True)  # fills new tensors, which no kernel will write


def rasterising():
    shape = [torch.ones(20, *rest, requires_grad=True) for rest in ((3,), (4,), (3,), ())]
    for colours, degree in (torch.ones(20, 16, 3), 3), (torch.ones(20, 13), None):
        view = torch.eye(4, requires_grad=True)[None], torch.eye(3)[None], 64, 48
        fewsplat.rasterization(*shape, colours, *view, sh_degree=degree)[0].sum().backward()


def training():
    from fewsplat.depth.prior import VERIFIED, DepthPrior
    from fewsplat.train.loop import train
    from fewsplat.train.settings import TrainSettings

    views = raycast.views(2)
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in views]
    train(raycast.capture(views), priors, TrainSettings(steps=1, sh_degree=2, prune=False, backdrop=False))


def depth():
    from fewsplat.depth.prior import VERIFIED, DepthPrior
    from fewsplat.depth.pyramid import Pyramid
    from fewsplat.depth.refine.levels import refine

    views = raycast.views(2, 52, 39)
    photos = raycast.capture(views).photos
    Pyramid(photos, seed=0).solve()
    priors = [DepthPrior(v.depth, np.full(v.depth.shape, VERIFIED, np.uint8), v.normal) for v in views]
    refine(photos, priors, [[1], [0]], np.array([[[0, 9, 9], [1, 9, 9]]]))


def lighting():
    import raycast_sun

    from fewsplat.scene.lighting.shadows import Shadows
    from fewsplat.train.lighting import fit, outdoor, seed
    from fewsplat.train.schedule import Schedule, decayed
    from fewsplat.train.settings import TrainSettings
    from fewsplat.train.view import View

    with device.using("cpu"):
        inputs = *raycast_sun.exact(raycast_sun.views(2, 30, 22)), TrainSettings(lighting="outdoor")
        _, collection, model, trainer = fit.prepare(*inputs)
        trainer.table = table = seed.LitSeeder(collection, model).seed()
    Shadows(outdoor.shapes(table), table.count)(collection.compass.up, table["means"], table["normal"])
    trainer.step(View.of(0, collection.photos[0]), Schedule(1, 2, 0).rates(0) | decayed(model.rates, 0), 0.05)
    trainer.settle()


def motion():
    from gpu_scenes import moving_run, stepped

    make_trainer, views, rates = moving_run()
    stepped("cuda", make_trainer(), views[:1], rates)


WORKLOADS = [motion, rasterising, training, depth, lighting]


def every_kernel():
    root = Path(fewsplat.__file__).parent
    for path in sorted(root.rglob("*.py")):
        if "@gpu_kernel" in path.read_text(encoding="utf-8"):
            module = importlib.import_module(".".join(path.relative_to(root.parent).with_suffix("").parts))
            yield from (value for value in vars(module).values() if isinstance(value, gpu.GpuKernel))


def resources(compiled):
    """Registers for each thread, and bytes of stack, which spills use."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "kernel.cubin")).write_bytes(compiled.asm["cubin"])
        report = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "-res-usage", path], text=True)
    return map(int, re.search(r"REG:(\d+) STACK:(\d+)", report).groups())


def build(capability):
    built = {}

    def compile_instead(kernel, programs, *arguments):
        compiled = kernel.jitted.warmup(*arguments, grid=(1,), **kernel.options)
        built[compiled.hash] = kernel, compiled
        for tensor in filter(torch.is_tensor, arguments):
            if not tensor.is_floating_point():
                tensor.masked_fill_(tensor == torch.iinfo(tensor.dtype).max, 0)

    card = SimpleNamespace(
        get_current_device=lambda: capability,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    triton.runtime.driver.set_active(card)
    gpu.GpuKernel.__call__ = compile_instead
    with device.using("cuda"), np.errstate(all="ignore"):
        for workload in WORKLOADS:
            workload()
    for kernel, compiled in built.values():
        registers, stack = resources(compiled)
        name = f"{kernel.jitted.__module__}.{compiled.name}"
        print(f"sm_{capability} {name}: {registers} registers, {stack} B stack, {compiled.metadata.shared} B shared")
        assert compiled.metadata.shared <= 99 * 1024, "more shared memory than consumer cards give a block"
        assert compiled.metadata.enable_fp_fusion, "multiplies and adds are separate instructions"
    missing = set(every_kernel()) - {kernel for kernel, _ in built.values()}
    assert not missing, f"no workload reaches {[kernel.jitted.__name__ for kernel in missing]}"


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        build(int(argument))
