"""Seeds from a keypoint matching model of `transformers`, by hub name or folder."""

import importlib
import pkgutil
import threading

import cv2

from fewsplat.matching import models
from fewsplat.matching.pair import MOST_SEEDS
from fewsplat.matching.picture import Picture
from fewsplat.matching.seeds import Matcher, Seeds, from_positions
from fewsplat.runtime.errors import InputError

_SIZE = 640


def load_matcher(name: str) -> Matcher:
    import torch
    from transformers import AutoConfig, AutoModelForKeypointMatching
    from transformers.utils import logging

    logging.disable_progress_bar()
    kinds = [module.name for module in pkgutil.iter_modules(models.__path__)]
    try:
        kind = AutoConfig.from_pretrained(name, trust_remote_code=False).model_type
        if kind not in kinds:
            raise ValueError(f"it is a {kind} model")
        model, report = AutoModelForKeypointMatching.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError("its weights do not fit its config.json")
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"The matcher {name} cannot be loaded ({cause}); "
            f"give sift, or the hub name or folder of a model of type {' or '.join(kinds)}"
        ) from error
    positions, one_at_a_time = importlib.import_module(f"{models.__name__}.{kind}").positions, threading.Lock()

    def match(first: Picture, second: Picture) -> Seeds:
        zooms = [_SIZE / max(picture.grey.shape) for picture in (first, second)]
        greys = [
            cv2.resize(picture.grey, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
            for picture, zoom in zip((first, second), zooms, strict=True)
        ]
        with one_at_a_time, torch.inference_mode():
            here, there = positions(model, *greys)
        return from_positions(here[:MOST_SEEDS] / zooms[0], there[:MOST_SEEDS] / zooms[1])

    return match
