"""MoGe-2, through its makers' package: a point map and, from the `-normal` models, normals."""

import math
from pathlib import Path

import numpy as np

from fewsplat.capture.photo import Photo
from fewsplat.depth.mono.maps import MonoMap, MonoSource
from fewsplat.kernels.device import network_device


def claims(name: str) -> bool:
    """Its hub names, and folders that are named like them and hold the checkpoint."""
    path = Path(name)
    return path.name.casefold().startswith("moge-2") and (not path.is_dir() or (path / "model.pt").is_file())


def load(name: str) -> MonoSource:
    try:
        from moge.model.v2 import MoGeModel
    except ImportError as error:
        raise ImportError(f"{error}: run `pip install git+https://github.com/microsoft/MoGe.git`") from error
    import torch

    # The makers publish no safetensors; their loader reads tensors only (`weights_only`).
    model = MoGeModel.from_pretrained(str(Path(name, "model.pt")) if Path(name).is_dir() else name).eval()

    def predict(photo: Photo) -> MonoMap:
        camera = photo.camera
        output = model.to(device := network_device()).infer(
            torch.from_numpy(photo.pixels / np.float32(255)).permute(2, 0, 1).to(device),
            fov_x=math.degrees(2 * math.atan(camera.width / (2 * camera.fx))),
            use_fp16=False,
        )
        points = output["points"].cpu().numpy()
        points = np.where(np.isfinite(points).all(axis=-1, keepdims=True), points, np.float32("nan"))
        normals = output["normal"].cpu().numpy() if output.get("normal") is not None else None
        return MonoMap(points[..., 2], "depth", normals, points)

    return predict
