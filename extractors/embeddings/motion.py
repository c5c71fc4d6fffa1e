"""Motion features of short windows of frames, from torchvision's or transformers' networks."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..errors import ModelError
from ..optimize.dead_leaves import dead_leaves
from ..optimize.fallback import fastest
from ..optimize.tuning import tune
from ..runtime.device import Device
from ..runtime.saved_models import is_saved
from ..runtime.weights import load_exactly, read_checkpoint
from .files import motion_files, own_window, saved_backbone


class _Stock(NamedTuple):
    network: nn.Module
    transform: Callable[[Tensor], Tensor]  # (B, 3, H, W) uint8 to (B, h, w, 3) float32
    channels: int  # the axis of the network's input that holds them


class MotionNetwork:
    """A network's pooled features, after its own preprocessing."""

    def __init__(
        self, model: str, weights: str | None, window: int, size: int | None, device: Device
    ) -> None:
        stock = (_transformers if is_saved(model) else _torchvision)(model, weights, window, size)
        self.device, self._transform, self._channels = device, *stock[1:]
        self.dtype = torch.float32
        frames = self.prepare(device.upload(list(dead_leaves(2, 128, 128))))
        probe = frames[torch.arange(window) * 2 // window][None].movedim(4, stock.channels)

        def build(device: Device) -> tuple[nn.Module, torch.dtype]:
            return tune(deepcopy(stock.network), device), device.dtype

        self.network, self.dtype = fastest(
            model, device, build, lambda built: [built[0](probe.to(built[1]))]
        )

    def prepare(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 RGB frames to (B, h, w, 3), resized, cropped and normalised."""
        return self._transform(pixels.permute(0, 3, 1, 2)).to(self.dtype).contiguous()

    def __call__(self, windows: Tensor) -> Tensor:
        """(B, D) float32 for (B, L, h, w, 3) windows of prepared frames."""
        return self.device.map(
            lambda w: self.network(w.movedim(4, self._channels)).float(), windows
        )


def _torchvision(model: str, weights: str | None, window: int, size: int | None) -> _Stock:
    """What the network's classifier would be given."""
    from torchvision import models

    path = motion_files(model, weights)["weights"]
    official = models.get_model_weights(model).DEFAULT
    least = official.meta.get("min_temporal_size", 1)
    if window < least or (model.startswith("mvit") and window != least):
        raise ModelError(f"{model} cannot take windows of {window} frames; use {least}")
    transform = official.transforms()
    if size is not None:
        if model.startswith("mvit"):
            raise ModelError(f"{model} takes only its own input size; leave motion.size unset")
        scale = size / transform.crop_size[0]
        transform.resize_size = [round(n * scale) for n in transform.resize_size]
        transform.crop_size = [size, size]
    network = models.get_model(model, weights=None).eval().requires_grad_(False)
    # The classifier goes, so a checkpoint may have any number of classes.
    classifier = next(name for name in ("classifier", "fc", "head") if hasattr(network, name))
    setattr(network, classifier, nn.Identity())
    state = read_checkpoint(path)
    kept = {name: v for name, v in state.items() if not name.startswith(f"{classifier}.")}
    load_exactly(network, kept, path)
    if hasattr(network, "avgpool"):
        pool = nn.AdaptiveAvgPool3d(1) if size else network.avgpool  # S3D's fits only 224 px
        network.avgpool = _InFloat32(pool)
    return _Stock(network, lambda images: transform(images).permute(1, 2, 3, 0), 1)


def _transformers(model: str, weights: str | None, window: int, size: int | None) -> _Stock:
    from transformers import AutoModel, AutoVideoProcessor

    from ..runtime.transformers_models import Pooled, load_model, load_part

    saved = saved_backbone(model, weights)
    if size is not None:
        raise ModelError(f"{model} takes only its own input size; leave motion.size unset")
    # V-JEPA 2's positions are relative, and TimeSformer interpolates its own.
    if window != (own := own_window(model)[0]) and saved.model_type not in (
        "vjepa2",
        "timesformer",
    ):
        raise ModelError(f"{model} cannot take windows of {window} frames; use {own}")
    network, processor = load_model(AutoModel, saved), load_part(AutoVideoProcessor, saved)
    options: dict[str, Any] = {}
    if "skip_predictor" in inspect.signature(network.forward).parameters:
        options["skip_predictor"], network.predictor = True, None

    def transform(images: Tensor) -> Tensor:
        given = {"do_sample_frames": False, "input_data_format": "channels_first"}
        inputs = processor([images], return_tensors="pt", device=images.device, **given)
        [frames] = next(value for key, value in inputs.items() if key.startswith("pixel_values"))
        return frames.permute(0, 2, 3, 1)

    return _Stock(Pooled(network, **options), transform, 2)


class _InFloat32(nn.Module):
    """The CPU has no 3-D average pooling in half precision."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, values: Tensor) -> Tensor:
        return self.pool(values.float())
