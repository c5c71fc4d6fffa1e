"""Motion features of short windows of frames, from torchvision's video networks."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torchvision import models

from ..errors import ModelError
from ..optimize.dead_leaves import dead_leaves
from ..optimize.fallback import fastest
from ..optimize.tuning import tune
from ..runtime.device import Device
from ..runtime.weights import load_exactly, read_checkpoint
from .motion_files import motion_file


class MotionNetwork:
    """What the network's classifier would be given, after the network's own preprocessing."""

    def __init__(
        self, model: str, weights: str | None, window: int, size: int | None, device: Device
    ) -> None:
        path = motion_file(model, weights)
        official = models.get_model_weights(model).DEFAULT
        least = official.meta.get("min_temporal_size", 1)
        if window < least or (model.startswith("mvit") and window != least):
            raise ModelError(f"{model} cannot take windows of {window} frames; use {least}")
        self.device, self.transform, self.dtype = device, official.transforms(), torch.float32
        if size is not None:
            if model.startswith("mvit"):
                raise ModelError(f"{model} takes only its own input size; leave motion.size unset")
            scale = size / self.transform.crop_size[0]
            self.transform.resize_size = [round(n * scale) for n in self.transform.resize_size]
            self.transform.crop_size = [size, size]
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
        frames = self.prepare(device.upload(list(dead_leaves(2, 128, 128))))
        probe = frames[torch.arange(window) * 2 // window][None]

        def build(device: Device) -> tuple[nn.Module, torch.dtype]:
            return tune(deepcopy(network), device), device.dtype

        self.network, self.dtype = fastest(
            model, device, build, lambda built: [built[0](probe.to(built[1]).movedim(4, 1))]
        )

    def prepare(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 RGB frames to (B, h, w, 3), resized, cropped and normalised."""
        frames = self.transform(pixels.permute(0, 3, 1, 2))  # (3, B, h, w)
        return frames.permute(1, 2, 3, 0).to(self.dtype).contiguous()

    def __call__(self, windows: Tensor) -> Tensor:
        """(B, D) float32 for (B, L, h, w, 3) windows of prepared frames."""
        return self.device.map(lambda part: self.network(part.movedim(4, 1)).float(), windows)


class _InFloat32(nn.Module):
    """The CPU has no 3-D average pooling in half precision."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, values: Tensor) -> Tensor:
        return self.pool(values.float())
