"""EfficientLoFTR. Only its coarse cells are used, since patch alignment refines positions."""

from typing import Any

import numpy as np
import torch

from fewsplat.geometry.arrays import Array

_CELL, _MULTIPLE = 8, 32


def positions(model: Any, first: Array, second: Array) -> tuple[Array, Array]:
    height, width = -(-np.maximum(first.shape, second.shape) // _MULTIPLE) * _MULTIPLE
    padded = np.stack([np.pad(grey, ((0, height - len(grey)), (0, width - grey.shape[1]))) for grey in (first, second)])
    output = model(torch.from_numpy(padded / np.float32(255))[None, :, None].expand(-1, -1, 3, -1, -1))
    # Row 1 holds, for each cell of the first picture, its cell in the second. The two rows' keypoints
    # are not in corresponding order.
    partners, scores = output.matches[0, 1].numpy(), output.matching_scores[0, 1].numpy()
    cells = np.argsort(-scores, kind="stable")[: np.count_nonzero(partners >= 0)]
    here, there = (np.stack(np.divmod(each, width // _CELL)[::-1], axis=1) for each in (cells, partners[cells]))
    return here * _CELL + 0.5, there * _CELL + 0.5
