"""The training loop, and its checkpoints."""

import logging
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from fewsplat.depth.completion.learn.examples import Scenes, example, stacked
from fewsplat.depth.completion.learn.network import Network
from fewsplat.depth.completion.settings import LearnSettings
from fewsplat.depth.completion.weights import Weights, read_weights, write_weights
from fewsplat.kernels.device import resolve, torch_device
from fewsplat.runtime.errors import InputError
from fewsplat.runtime.progress import track

log = logging.getLogger(__name__)

_RATE, _FOUNDATION_RATE, _WARM_UP = 3e-3, 1e-3, 30
_GOING_ON = 0.5  # the most of those rates that trained weights get: more would undo what they know
_SAVE_EVERY_S = 30.0


def learn(scenes: Scenes, source: str, target: Path, settings: LearnSettings) -> list[float]:
    """Train and write `target`; returns the loss at each step taken. `source` changes when the scenes do.

    A checkpoint beside `target` lets the same call go on after an interruption, to the same result.
    """
    device = torch_device() if resolve(settings.device) == "cuda" else torch.device("cpu")
    checkpoint = target.with_name(f"{target.name}.checkpoint")
    run = f"{source} {replace(settings, device='auto')}"
    first = _first_weights(checkpoint, run, settings)
    state = {name: first.tensors.pop(name) for name in list(first.tensors) if name.startswith("state/")}
    network = Network(first, device, torch.bfloat16 if _has_bfloat16(device) else torch.float32)
    with torch.random.fork_rng([]), torch.no_grad():
        torch.default_generator.manual_seed(settings.seed)
        network.depths(stacked([example(scenes, settings.seed, 0)[0]], device))  # draws the layers that are missing
    optimisers = _optimisers(network.tensors, settings.tune_biases)
    done = int(state.pop("state/steps", np.zeros(1))[0])
    for key, values in state.items():
        _, name, part = key.split("/")
        optimisers[_is_matrix(network.tensors[name])].state[network.tensors[name]][part] = torch.tensor(
            values, device="cpu" if part == "step" else device
        )

    def save(steps: int) -> None:
        tensors = dict(network.tensors)
        for name, tensor in network.tensors.items():
            held = optimisers[_is_matrix(tensor)].state.get(tensor, {})
            tensors |= {f"state/{name}/{part}": values for part, values in held.items()}
        arrays = {name: each.detach().cpu().numpy() for name, each in tensors.items()}
        write_weights(checkpoint, replace(first, tensors=arrays | {"state/steps": np.array([steps])}, run=run))

    save(done)
    in_order = [network.tensors[name] for name in sorted(network.tensors)]  # a sum's bits depend on it
    history, saved, most = [], time.monotonic(), _GOING_ON if settings.start else 1
    for step in track(range(done, settings.steps), "Training", settings.steps - done):
        numbers = range(step * settings.batch, (step + 1) * settings.batch)
        cells, truths = zip(*(example(scenes, settings.seed, number) for number in numbers), strict=True)
        loss = network.loss(stacked(list(cells), device), torch.from_numpy(np.stack(truths)).to(device))
        loss.backward()
        usable = torch.nn.utils.clip_grad_norm_(in_order, 1.0).isfinite()
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * min((step + 1) / _WARM_UP, most, 1 - step / settings.steps)
            if usable:
                optimiser.step()
            optimiser.zero_grad()
        history.append(loss.item())
        if time.monotonic() - saved > _SAVE_EVERY_S:
            save(step + 1)
            saved = time.monotonic()
            log.info("Step %d: loss %.4f", step + 1, np.mean(history[-200:]))
    halves = {name: each.detach().half().cpu().numpy() for name, each in network.tensors.items()}
    write_weights(target, replace(first, tensors=halves, run=""))
    checkpoint.unlink()
    return history


def _first_weights(checkpoint: Path, run: str, settings: LearnSettings) -> Weights:
    if checkpoint.exists():
        found = read_weights(checkpoint)
        if found.run != run:
            raise InputError(f"{checkpoint} is from a run with other data or options; repeat those, or delete it")
        log.info("Resuming from %s", checkpoint)
        return found
    foundation = "" if settings.model == "compact" else settings.foundation
    if foundation and Path(foundation).is_dir():
        foundation = str(Path(foundation).resolve())
    if settings.start is None:
        return Weights(settings.model, {}, foundation)
    found = read_weights(settings.start)
    if (found.model, found.foundation) != (settings.model, foundation):
        options = f"--model {found.model}" + (f" --foundation {found.foundation}" if found.foundation else "")
        raise InputError(f"--start {settings.start} is another model; pass {options}")
    return found


def _is_matrix(tensor: torch.Tensor) -> bool:
    return tensor.ndim == 2


def _optimisers(tensors: dict[str, torch.Tensor], tune_biases: bool) -> list[torch.optim.Optimizer]:
    """Adam for biases, then Muon for matrices: it needs fewer steps, and steps are dear on a CPU."""
    named = sorted(tensors.items())
    borrowed = [each.requires_grad_(tune_biases) for name, each in named if name.startswith("foundation.")]
    own = [each for name, each in named if not name.startswith("foundation.")]
    biases = [
        {"params": [each for each in own if not _is_matrix(each)], "peak": _RATE},
        {"params": borrowed, "peak": _FOUNDATION_RATE},
    ]
    matrices = [{"params": [each for each in own if _is_matrix(each)], "peak": _RATE}]
    return [
        torch.optim.Adam(biases, foreach=True),
        torch.optim.Muon(matrices, weight_decay=0.02, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"),
    ]


def _has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())
