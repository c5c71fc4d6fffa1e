from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

from vidgraph.extractors import winograd
from vidgraph.extractors.device import Device
from vidgraph.extractors.tuning import tune


class Block(nn.Module):
    def __init__(self, channels, residual):
        super().__init__()
        self.conv, self.residual = nn.Conv2d(16, channels, 3, padding=1), residual

    def forward(self, x):
        return (self.conv(x) + x).relu() if self.residual else self.conv(x)


@pytest.mark.parametrize(("dtype", "bound"), [(torch.float32, 1e-5), (torch.bfloat16, 0.03)])
@pytest.mark.parametrize("seed", range(12))
@torch.no_grad()
def test_tiles_give_the_convolution_at_any_size(seed, dtype, bound, monkeypatch):
    device = replace(Device.choose("cpu", "float32"), dtype=dtype)
    if not device.bound_by_arithmetic or dtype not in (
        torch.float32,
        Device.choose("cpu", "auto").dtype,
    ):
        pytest.skip("this processor runs direct convolutions in this type")
    for name in ("LEAST_CHANNELS", "LEAST_PIXELS", "LEAST_PRODUCTS"):
        monkeypatch.setattr(winograd, name, 0)
    rng, _ = np.random.default_rng(seed), torch.manual_seed(seed)
    monkeypatch.setattr(winograd, "STRIP", int(rng.integers(1, 40)))
    block = Block(16, True) if seed % 2 else Block(int(rng.integers(1, 40)), False)
    x = torch.randn(1 + seed % 3, 16, *rng.integers(6, 30, 2)).relu().to(dtype)
    expected, tuned = deepcopy(block)(x.float()), tune(block, device)
    found = tuned(x)
    assert all("_multiply" in vars(layer) for layer in tuned.children())
    assert found.dtype == dtype and found.is_contiguous(memory_format=torch.channels_last)
    assert (found - expected).norm() < bound * expected.norm()


def test_the_tiles_transforms_lose_nothing_in_bfloat16():
    for exact, rounded in zip(
        *map(winograd._transforms, (torch.float64, torch.bfloat16)), strict=True
    ):
        assert torch.equal(rounded.to(exact.dtype), exact)
