"""Options of depth completion and of its training."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from fewsplat.capture.sensor_settings import SensorSettings
from fewsplat.runtime.errors import InputError

Model: TypeAlias = Literal["compact", "prompt", "paper"]


@dataclass(frozen=True)
class LearnSettings(SensorSettings):
    model: Model = "compact"
    """compact is the shipped network; paper is DepthPrompting at its own size, and prompt a narrow one."""
    foundation: str = "depth-anything/Depth-Anything-V2-Small-hf"
    """For prompt and paper: a Depth Anything or DINOv2 model, by hub name or folder."""
    tune_biases: bool = True
    """For prompt and paper: train the foundation's biases. Its other weights are always frozen."""
    start: Path | None = None
    """Weights of the same model to go on from. By default, random ones."""
    steps: int = 9000
    """How many batches to train on."""
    batch: int = 4
    """Pictures in a batch."""
    seed: int = 0
    """Seed of the first weights, the scenes and the simulated sensors."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train; auto takes a GPU if there is one."""

    def __post_init__(self) -> None:
        if self.model not in get_args(Model):
            raise InputError(f"--model {self.model} is unknown; choose compact, prompt or paper")
        for name, least in ("steps", 1), ("batch", 1), ("seed", 0):
            if getattr(self, name) < least:
                raise InputError(f"--{name} {getattr(self, name)} is too small; give {least} or more")


@dataclass(frozen=True)
class CompleteSettings(SensorSettings):
    mono: str | None = None
    """A monocular depth model's hub name or folder, or a folder of its maps. By default none."""
    weights: str | None = None
    """A file that train-completion wrote, or none to use no network. By default the shipped one."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the network runs. It is small, so auto is the CPU."""
