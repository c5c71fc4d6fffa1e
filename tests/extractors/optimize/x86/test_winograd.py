from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn

from vidgraph.extractors.optimize.tuning import tune
from vidgraph.extractors.optimize.x86 import winograd
from vidgraph.extractors.runtime.device import Device

pytestmark = pytest.mark.usefixtures("any_x86")

ENDINGS = [lambda y, x: y, lambda y, x: y.relu(), lambda y, x: (y + x[:, :1]).relu()]


class Block(nn.Module):
    def __init__(self, inputs, outputs, ending):
        super().__init__()
        self.conv, self.ending = nn.Conv2d(inputs, outputs, 3, padding=1), ending

    def forward(self, x):
        return self.ending(self.conv(x), x)


@pytest.mark.parametrize(("precision", "bound"), [("float32", 1e-5), ("auto", 0.03)])
@pytest.mark.parametrize("seed", range(12))
@torch.no_grad()
def test_tiles_give_the_convolution_at_any_size(seed, precision, bound, monkeypatch):
    rng, _, device = (
        np.random.default_rng(seed),
        torch.manual_seed(seed),
        Device.choose("cpu", precision),
    )
    monkeypatch.setattr(winograd, "STRIP", int(rng.integers(1, 40)))
    inputs, outputs = (16 * rng.integers(4, 8, 2)).tolist()
    block = Block(inputs, outputs, ENDINGS[seed % 3])
    x = torch.randn(rng.integers(1, 4), inputs, *rng.integers(7, 30, 2)).relu().to(device.dtype)
    expected, tuned = deepcopy(block)(x.float()), tune(block, device)
    found = tuned(x)
    assert all("_grouped" in vars(layer) for layer in tuned.children())
    assert found.dtype == device.dtype and found.is_contiguous(memory_format=torch.channels_last)
    assert (found - expected).norm() < bound * expected.norm()
