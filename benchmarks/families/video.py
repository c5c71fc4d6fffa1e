"""Video networks of torchvision and of transformers."""

from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torchvision import models

from vidgraph.pipeline.stages.motion import MotionStage

from .base import LAYERS, SMALL, Builder, Family, Frames, device_of, saved


def _torchvision(name: str, folder: Path, small: bool) -> Family:
    model = models.get_model(name, weights=None).eval()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Conv3d):
            torch.nn.init.kaiming_normal_(layer.weight)
    torch.save(model.state_dict(), weights := folder / "motion.pth")
    setattr(model, {"s3d": "classifier", "mc3_18": "fc"}.get(name, "head"), torch.nn.Identity())
    transform = models.get_model_weights(name).DEFAULT.transforms()

    def stock(windows: Frames) -> torch.Tensor:
        clips = transform(torch.from_numpy(windows).permute(0, 1, 4, 2, 3))
        return model(clips.to(device_of(model)))

    short = {"window": 2} if small and name != "s3d" else {}
    return Family(MotionStage, {"model": name, "weights": str(weights)} | short, model, stock)


def _of_images(kind: str, images: str, pool: Any, folder: Path, small: bool) -> Family:
    """Their repositories hold the config of an image processor."""
    config = getattr(transformers, f"{kind}Config")(**(SMALL | {"num_frames": 8} if small else {}))
    model = getattr(transformers, f"{kind}Model")(config)
    processor = getattr(transformers, f"{images}ImageProcessor")()

    def stock(windows: Frames) -> torch.Tensor:
        inputs = processor([list(window) for window in windows], return_tensors="pt")
        return pool(model(**inputs.to(device_of(model))))

    return Family(MotionStage, saved(folder, model, processor), model, stock)


def _vjepa2(folder: Path, small: bool) -> Family:
    little = {f"pred_{key}": value for key, value in LAYERS.items()} | LAYERS
    little |= {"frames_per_clip": 4, "initializer_range": 0.1}
    model = transformers.VJEPA2Model(transformers.VJEPA2Config(**(little if small else {})))
    processor = transformers.VJEPA2VideoProcessor()

    def stock(windows: Frames) -> torch.Tensor:
        inputs = processor(list(windows), return_tensors="pt").to(device_of(model))
        return model.get_vision_features(**inputs).mean(1)

    return Family(MotionStage, saved(folder, model, processor), model, stock)


BUILDERS: dict[str, Builder] = {
    "S3D": partial(_torchvision, "s3d"),
    "Swin3D-T": partial(_torchvision, "swin3d_t"),
    "VideoMAE-B": partial(
        _of_images, "VideoMAE", "VideoMAE", lambda out: out.last_hidden_state.mean(1)
    ),
    "TimeSformer": partial(
        _of_images, "Timesformer", "VideoMAE", lambda out: out.last_hidden_state[:, 0]
    ),
    "ViViT": partial(_of_images, "Vivit", "Vivit", lambda out: out.pooler_output),
    "V-JEPA 2": _vjepa2,
}
