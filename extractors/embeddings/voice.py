"""Silero's voice activity detector, from the weights that its package ships.

The package's own loaders need TorchScript, which torch has dropped, or ONNX Runtime, which reports
its use over the network.
"""

from importlib.metadata import distribution

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

RATE, STEP = 16_000, 512  # samples a second, and for each probability
_CONTEXT = 64  # samples on each side of a step


class VoiceDetector:
    def __init__(self) -> None:
        file = distribution("silero-vad").locate_file("silero_vad/data/silero_vad_16k.safetensors")
        self._weights, self._memory = load_file(str(file)), nn.LSTM(128, 128)
        own = {key: self._weights[f"lstm_cell.{key[:-3]}"] for key in self._memory.state_dict()}
        self._memory.load_state_dict(own)

    @torch.inference_mode()
    def __call__(self, sound: Tensor) -> Tensor:
        """The probability of speech in every STEP of (samples,) float32 on the CPU."""
        steps = F.pad(sound, (_CONTEXT, -len(sound) % STEP)).unfold(0, _CONTEXT + STEP, STEP)
        mirrored = F.pad(steps, (0, _CONTEXT), "reflect")
        spectra = mirrored.unfold(1, 256, 128) @ self._weights["stft_conv.weight"][:, 0].T
        x = torch.hypot(*spectra.mT.chunk(2, 1))
        for number, stride in enumerate((1, 2, 2, 1), 1):
            x = self._convolve(f"conv{number}", x, stride, 1).relu()
        x = self._memory(x[..., 0])[0].relu()
        return self._convolve("final_conv", x[..., None], 1, 0).sigmoid().flatten()

    def _convolve(self, name: str, x: Tensor, stride: int, padding: int) -> Tensor:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        return F.conv1d(x, weight, bias, stride, padding)
