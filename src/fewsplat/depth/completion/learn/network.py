"""Any of the completion models in torch, with its loss: for training, and for a GPU."""

import torch
from torch import Tensor

from fewsplat.depth.completion import model
from fewsplat.depth.completion.cells import Cells
from fewsplat.depth.completion.learn import losses, prompting
from fewsplat.depth.completion.learn.examples import Batch, stacked
from fewsplat.depth.completion.learn.twin import TorchLayers
from fewsplat.depth.completion.weights import Weights
from fewsplat.geometry.arrays import Array

_SHAPE_WEIGHT = 0.1


class Network:
    def __init__(self, weights: Weights, device: torch.device | str, dtype: torch.dtype = torch.float32) -> None:
        device = torch.device(device)
        self.model, self.device, self._dtype = weights.model, device, dtype
        self.tensors = {
            name: torch.tensor(each, device=device, requires_grad=True) for name, each in weights.tensors.items()
        }
        self._layers = TorchLayers(self.tensors, dtype)
        if self.model != "compact":
            self._foundation = prompting.Foundation(weights.foundation, self.tensors, device)

    def depths(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The completed depth, and the estimate that the model began from."""
        if self.model == "compact":
            return model.predict(self._layers, batch.inputs).exp(), batch.inputs.start.exp()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            return prompting.predict(self._layers, self._foundation, prompting.SIZES[self.model], batch)

    def loss(self, batch: Batch, truth: Tensor) -> Tensor:
        depth, start = self.depths(batch)
        if self.model == "compact":
            return losses.relative(depth, start, truth)
        # Alignment has set the scale, so none of it is held against the foundation.
        return losses.combined(depth, truth) + _SHAPE_WEIGHT * losses.scale_invariant(start.log(), truth, 1.0)

    def __call__(self, cells: Cells) -> Array:
        """(H, W) log depth."""
        with torch.no_grad():
            return self.depths(stacked([cells], self.device))[0][0].log().cpu().numpy()
