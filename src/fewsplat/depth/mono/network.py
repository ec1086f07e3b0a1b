"""Any depth-estimation model of `transformers`, by hub name or folder."""

from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.mono.maps import Kind, MonoMap, MonoSource
from fewsplat.kernels.device import network_device

_FILES = ["*.json", "*.safetensors"]
_PATIENCE_S = 2.0
_MOST_MISSING = 0.1  # published DPT checkpoints leave out a few layers that are never run


def load(name: str) -> MonoSource:
    """The weights are found before torch is imported, so that failing to find them costs little."""
    folder = Path(name) if Path(name).is_dir() else _download(name)
    if not any(folder.glob("*.safetensors")):
        raise ValueError("it has no .safetensors weights, and no other kind is read")

    import torch
    from transformers import AutoImageProcessor, AutoModelForDepthEstimation
    from transformers.utils import logging

    logging.disable_progress_bar()
    model, report = AutoModelForDepthEstimation.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    if len(report["missing_keys"]) > _MOST_MISSING * len(model.state_dict()):
        raise ValueError("its weights do not fit its config.json")
    processor = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    processor.do_pad = processor.do_center_crop = False  # the output must cover exactly the photo
    kinds: dict[str, Kind] = {"relative": "disparity", "metric": "depth"}
    kind = kinds.get(getattr(model.config, "depth_estimation_type", ""), "unknown")

    def predict(photo: Photo) -> MonoMap:
        inputs = processor(images=photo.pixels, input_data_format="channels_last", return_tensors="pt")
        with torch.inference_mode():
            pixels = inputs["pixel_values"].to(device := network_device())
            values = model.to(device)(pixel_values=pixels).predicted_depth.squeeze().cpu().numpy()
        values = np.where(np.isfinite(values), values, np.float32("nan"))
        return MonoMap(cv2.resize(values, (photo.camera.width, photo.camera.height)), kind)

    return predict


def _download(name: str) -> Path:
    """The model's folder in the hub's cache. The hub is asked only for a model that is not there."""
    import huggingface_hub as hub

    with suppress(OSError):
        folder = Path(hub.snapshot_download(name, allow_patterns=_FILES, local_files_only=True))
        if all(any(folder.glob(file)) for file in ("config.json", "*processor_config.json", "*.safetensors")):
            return folder
    # A download retries for long, so first ask once whether the hub answers, and whether it has the model.
    url = hub.hf_hub_url(name, "config.json")
    hub.get_session().head(url, timeout=_PATIENCE_S)
    hub.get_hf_file_metadata(url, timeout=_PATIENCE_S)
    return Path(hub.snapshot_download(name, allow_patterns=_FILES))
