"""One vector a frame, from a stock network and the preprocessing that it was evaluated with."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn

from ..errors import ModelError
from ..optimize.dead_leaves import dead_leaves
from ..optimize.fallback import fastest
from ..optimize.tuning import tune
from ..runtime.device import Device

# (B, H, W, 3) uint8 RGB to a network's float32 input, or to its inputs by name.
Prepare = Callable[[Tensor], Tensor | Mapping[str, Tensor]]

# Half precision must agree this well with float32 on a test picture, or the model goes without it.
LEAST_COSINE = 0.995
# One small picture gives the late layers too little work to repay fetching their weights.
SMALL_VALUES, TOGETHER = 3 * 256 * 256, 4


class FrameNetwork:
    def __init__(self, name: str, network: nn.Module, prepare: Prepare, device: Device) -> None:
        self.prepare = prepare
        picture = device.upload(list(dead_leaves(1, 256, 256)))
        inputs = prepare(picture)
        shape = (inputs if isinstance(inputs, Tensor) else inputs["pixel_values"]).shape
        if device.torch.type == "cpu" and math.prod(shape) <= SMALL_VALUES:
            device = replace(device, together=TOGETHER)

        def build(device: Device) -> Callable[[Tensor], Tensor]:
            tuned = tune(deepcopy(network), device, exact_start=isinstance(inputs, Tensor))

            def embed(pixels: Tensor) -> Tensor:
                if isinstance(given := prepare(pixels), Tensor):
                    return tuned(given).float()
                return tuned(
                    **{**given, "pixel_values": given["pixel_values"].to(device.dtype)}
                ).float()

            return embed

        try:
            self._embed = fastest(name, device, build, lambda embed: [embed(picture)], LEAST_COSINE)
        except (AssertionError, RuntimeError, ValueError) as error:
            raise ModelError(
                f"{name} cannot run on frames of {tuple(shape[2:])}: {error}"
            ) from error
        self.device = device
        if device.together > 1 and not self._ignores_company(picture):
            self.device = replace(device, pads=True)

    @torch.inference_mode()
    def _ignores_company(self, picture: Tensor) -> bool:
        """Whether this processor's kernels round a frame in a group just as they do alone."""
        return bool((self._embed(torch.cat([picture] * TOGETHER)) == self._embed(picture)).all())

    def __call__(self, pixels: Tensor) -> Tensor:
        """(B, H, W, 3) uint8 RGB to (B, D) float32."""
        return self.device.map(self._embed, pixels, light=True)
