"""DepthPrompting (Park et al., 2024): a foundation model gives the shape, and the measurements prompt it.

The measurements have an encoder of their own, so the sensor's density, pattern and range leave the
picture's features alone.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from fewsplat.depth.completion.learn.examples import Batch
from fewsplat.depth.completion.learn.twin import TorchLayers
from fewsplat.depth.completion.model import decode, encode
from fewsplat.runtime.errors import InputError


class Sizes(NamedTuple):
    widths: tuple[int, ...]  # of the prompt encoder's levels
    blocks: tuple[int, ...]  # residual blocks in each
    window: int
    steps: int


SIZES = {
    "prompt": Sizes((16, 32, 48, 64, 96), (0, 1, 1, 1, 1), 5, 8),
    "paper": Sizes((64, 64, 128, 256, 512), (0, 3, 4, 6, 3), 7, 12),  # the stages of ResNet-34
}
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_SHIFT = 0.3  # a relative disparity has no zero of its own; the head learns what this gets wrong


class Foundation:
    """A frozen vision transformer. Its biases are entered in `tensors`, or taken from there."""

    def __init__(self, name: str, tensors: dict[str, Tensor], device: torch.device) -> None:
        import transformers

        transformers.utils.logging.disable_progress_bar()
        try:
            config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            kinds = {"dinov2": transformers.Dinov2Model, "depth_anything": transformers.DepthAnythingForDepthEstimation}
            if config.model_type not in kinds:
                raise ValueError(f"it is a {config.model_type} model")
            self._model = kinds[config.model_type].from_pretrained(name, use_safetensors=True, dtype=torch.float32)
        except Exception as error:  # the hub, its HTTP client and transformers share no base class
            cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            raise InputError(
                f"The foundation {name} cannot be loaded ({cause}); give --foundation a Depth Anything or "
                "DINOv2 model's hub name or folder, such as facebook/dinov2-small"
            ) from error
        self._model.to(device).eval().requires_grad_(False)
        for key, value in self._model.named_parameters():
            if key.endswith("bias"):
                value.data.copy_(tensors.get(f"foundation.{key}", value).detach())
                tensors[f"foundation.{key}"] = value

    def __call__(self, pictures: Tensor) -> tuple[list[Tensor], Tensor | None]:
        """Four layers' features (B, h, w, C), and the model's own log depth (B, H, W, 1) if it has one."""
        patch = self._model.config.patch_size
        rows, columns = (max(round(side / patch), 1) for side in pictures.shape[1:3])
        mean, deviation = (torch.tensor(each, device=pictures.device) for each in (_MEAN, _DEVIATION))
        values = _resized((pictures / 255 - mean) / deviation, (rows * patch, columns * patch))
        output = self._model(pixel_values=values.permute(0, 3, 1, 2), output_hidden_states=True)
        states = [output.hidden_states[(len(output.hidden_states) - 1) * i // 4] for i in range(1, 5)]
        tokens = [functional.layer_norm(each[:, -rows * columns :], each.shape[-1:]) for each in states]
        own: Any = output.get("predicted_depth")
        if own is not None:
            own = own.float()[..., None]
            own = own / (own.mean((1, 2), keepdim=True) + 1e-6)
            metric = self._model.config.depth_estimation_type == "metric"
            own = (own + 1e-3).log() if metric else -(own + _SHIFT).log()
        return [each.unflatten(1, (rows, columns)) for each in tokens], own


def predict(layers: TorchLayers, foundation: Foundation, sizes: Sizes, batch: Batch) -> tuple[Tensor, Tensor]:
    """The completed depth (B, H, W), and the foundation's depth after alignment alone."""
    given, size = batch.inputs, batch.inputs.q.shape[1:]
    tokens, own = foundation(batch.pictures)
    seen = layers.conv("head_a", torch.cat(tokens, dim=-1), sizes.widths[-1], 1)
    relative = layers.conv("head_c", layers.conv("head_b", seen, 32), 1, relu=False, gain=0.05).float()
    relative = _resized(relative, size) + (0 if own is None else _resized(own, size))
    shape, sparse = relative[..., 0].clamp(-6, 6).exp(), given.measured / given.q
    fit = [(given.credible * shape * each).sum((1, 2), keepdim=True) for each in (sparse, shape)]
    aligned = shape * (fit[0] / fit[1])

    prompt = torch.stack([given.measured, given.credible, -given.q.log()], dim=-1)
    levels = encode(layers, layers.conv("prompt", 3 * prompt, sizes.widths[0], 7), sizes.widths, sizes.blocks)
    picture = torch.cat([given.colour, given.contrast]).permute(1, 2, 3, 0)
    levels[0] = levels[0] + layers.conv("picture", picture, sizes.widths[0])
    for level, features in enumerate(tokens, 1):
        narrow = layers.conv(f"foundation{level}", features, sizes.widths[level], 1, False, 0.3)
        levels[level] = levels[level] + _resized(narrow, levels[level].shape[1:3])
    logits = layers.planes(layers.conv("affinity", decode(layers, levels), sizes.window**2, relu=False, gain=0.05))

    # A measured cell takes its measurement at every step, as far as that is believed.
    centre = torch.arange(len(logits), device=logits.device)[:, None, None, None] == len(logits) // 2
    affinities = logits.softmax(0) * (1 - given.credible) + centre * given.credible
    return layers.propagate(aligned.lerp(sparse, given.credible), affinities, sizes.steps), aligned


def _resized(x: Tensor, size: tuple[int, ...]) -> Tensor:
    return functional.interpolate(x.permute(0, 3, 1, 2), tuple(size), mode="bilinear").permute(0, 2, 3, 1)
