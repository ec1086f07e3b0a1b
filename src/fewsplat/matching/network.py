"""Seeds from an EfficientLoFTR model of `transformers`, by hub name or folder."""

import threading

import cv2
import numpy as np

from fewsplat.geometry.arrays import Array
from fewsplat.matching.picture import Picture
from fewsplat.matching.seeds import Matcher, Seeds, from_positions
from fewsplat.runtime.errors import InputError

_SIZE = 640
_CELL = 8
_MOST = 1500


def load_matcher(name: str) -> Matcher:
    import torch
    from transformers import AutoConfig, AutoModelForKeypointMatching
    from transformers.utils import logging

    logging.disable_progress_bar()
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=False)
        if config.model_type != "efficientloftr":
            raise ValueError(f"it is a {config.model_type} model")
        model, report = AutoModelForKeypointMatching.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError("its weights do not fit its config.json")
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"The matcher {name} cannot be loaded ({cause}); give sift, or an EfficientLoFTR model's hub name or folder"
        ) from error
    one_at_a_time = threading.Lock()

    def match(first: Picture, second: Picture) -> Seeds:
        zooms = [_SIZE / max(picture.grey.shape) for picture in (first, second)]
        greys = [
            cv2.resize(p.grey, None, fx=z, fy=z, interpolation=cv2.INTER_AREA)
            for p, z in zip((first, second), zooms, strict=True)
        ]
        height, width = -(-np.maximum(*(grey.shape for grey in greys)) // 32) * 32
        padded = np.stack([np.pad(grey, ((0, height - len(grey)), (0, width - grey.shape[1]))) for grey in greys])
        with one_at_a_time, torch.inference_mode():
            output = model(torch.from_numpy(padded / np.float32(255))[None, :, None].expand(-1, -1, 3, -1, -1))
        # Row 1 holds, for each cell of the first picture, its cell in the second. The two rows' keypoints
        # are not in corresponding order, and patch alignment refines positions, so only cells are used.
        partners, scores = output.matches[0, 1].numpy(), output.matching_scores[0, 1].numpy()
        cells = np.argsort(-scores, kind="stable")[: min(_MOST, int((partners >= 0).sum()))]
        return from_positions(_positions(cells, width) / zooms[0], _positions(partners[cells], width) / zooms[1])

    return match


def _positions(cells: Array, width: int) -> Array:
    return np.stack(np.divmod(cells, width // _CELL)[::-1], axis=1) * _CELL + 0.5
