"""One vector a frame, from any timm model."""

import math
from copy import deepcopy
from dataclasses import replace

import torch
from timm.data import resolve_model_data_config
from torch import Tensor
from torch.nn import functional as F

from ..errors import ModelError
from ..optimize.dead_leaves import dead_leaves
from ..optimize.fallback import fastest
from ..optimize.tuning import tune
from ..runtime.device import Device
from ..runtime.preprocessing import Normalize, resize
from ..runtime.timm_models import load_timm

# Half precision must agree this well with float32 on a test picture, or the model goes without it.
LEAST_COSINE = 0.995
# One small picture gives the late layers too little work to repay fetching their weights.
SMALL_PIXELS, TOGETHER = 256 * 256, 4


class FrameNetwork:
    """A timm model's pooled features, after the resizing and cropping it was evaluated with.

    With `squash`, the whole frame is resized to the model's input instead. `size` replaces the
    side of that input.
    """

    def __init__(
        self,
        model: str,
        weights: str | None,
        device: Device,
        squash: bool = False,
        size: int | None = None,
    ) -> None:
        network = load_timm(model, weights, size)
        config = resolve_model_data_config(network)
        self.size: tuple[int, int] = (size, size) if size else tuple(config["input_size"][1:])
        if device.torch.type == "cpu" and math.prod(self.size) <= SMALL_PIXELS:
            device = replace(device, together=TOGETHER)
        self.device = device
        self.crop_mode = "squash" if squash else config["crop_mode"]
        self.crop_share = 1.0 if squash else config["crop_pct"]
        self.interpolation = "bilinear" if config["interpolation"] == "bilinear" else "bicubic"
        self.normalize = Normalize(config["mean"], config["std"], torch.float32).to(device.torch)
        mean_colour = [round(255 * value) for value in config["mean"]]
        self.fill = torch.tensor(mean_colour, dtype=torch.uint8, device=device.torch).view(3, 1, 1)
        picture = self.normalize(self.crop(device.upload(list(dead_leaves(1, 256, 256)))))
        try:
            self.network = fastest(
                model,
                device,
                lambda device: tune(deepcopy(network), device, exact_start=True),
                lambda tuned: [tuned(picture)],
                LEAST_COSINE,
            )
        except (AssertionError, RuntimeError) as error:
            raise ModelError(f"{model} cannot run on frames of {self.size}: {error}") from error
        if device.together > 1 and not self._ignores_company(picture):
            self.device = replace(device, together=1)

    def _ignores_company(self, picture: Tensor) -> bool:
        """Whether this processor's kernels round a frame in a group just as they do alone."""
        return bool((self.network(torch.cat([picture] * TOGETHER)) == self.network(picture)).all())

    def __call__(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 RGB to (B, D) float32."""
        return self.device.map(self._embed, pixels, light=True)

    def _embed(self, pixels: Tensor) -> Tensor:
        return self.network(self.normalize(self.crop(pixels))).float()

    def crop(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 to the (B, 3, h, w) uint8 images that the model sees."""
        height, width = self._resized(pixels.shape[1], pixels.shape[2])
        exact = self.device.precision == "float32"
        images = resize(pixels, (height, width), self.interpolation, exact)
        spare_y, spare_x = max(self.size[0] - height, 0), max(self.size[1] - width, 0)
        if spare_y or spare_x:
            border = (spare_x // 2, (spare_x + 1) // 2, spare_y // 2, (spare_y + 1) // 2)
            images = F.pad(images - self.fill, border) + self.fill  # uint8 wraps round and back
        top = round((images.shape[2] - self.size[0]) / 2)
        left = round((images.shape[3] - self.size[1]) / 2)
        return images[:, :, top : top + self.size[0], left : left + self.size[1]]

    def _resized(self, height: int, width: int) -> tuple[int, int]:
        """The size before cropping, rounded as timm and torchvision round it."""
        goal_y, goal_x = (math.floor(side / self.crop_share) for side in self.size)
        if self.crop_mode == "squash":
            return goal_y, goal_x
        if self.crop_mode == "center" and goal_y == goal_x:
            short = min(height, width)
            return int(goal_y * height / short), int(goal_x * width / short)
        ratio = (max if self.crop_mode == "border" else min)(height / goal_y, width / goal_x)
        return max(1, round(height / ratio)), max(1, round(width / ratio))
