from copy import deepcopy

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from vidgraph.extractors.optimize.x86.sparse import SAMPLE, SparseConv, SparseLinear
from vidgraph.extractors.runtime.device import Device

pytestmark = pytest.mark.usefixtures("any_x86")

BOUNDS = [("float32", 1e-5), ("auto", 0.01)]


def thin(share, *shape):
    return torch.randn(shape).where(torch.rand(shape) < share, 0)


@pytest.mark.parametrize(("precision", "bound"), BOUNDS)
@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.5])
@pytest.mark.parametrize("inputs", [100, 192])
def test_skipping_zeros_changes_no_product(inputs, share, precision, bound):
    torch.manual_seed(0)
    weight, bias = torch.randn(256, inputs), torch.randn(256)
    layer = SparseLinear(weight, bias, "relu", Device.choose("cpu", precision))
    for rows in ((2, 37), (1,), (0,)):
        x = thin(share, *rows, inputs)
        found, expected = layer(x), F.linear(x, weight, bias).relu()
        assert found.shape == expected.shape
        assert (found - expected).norm() <= bound * expected.norm()


@pytest.mark.parametrize(("precision", "bound"), BOUNDS)
@pytest.mark.parametrize("seed", range(24))
@torch.no_grad()
def test_skipping_zeros_changes_no_convolution(seed, precision, bound):
    rng, _, device = (
        np.random.default_rng(seed),
        torch.manual_seed(seed),
        Device.choose("cpu", precision),
    )
    side, stride = [(1, 1), (1, 2), (3, 1), (3, 2), (5, 3)][seed % 5]
    conv = nn.Conv2d(64 * int(rng.integers(1, 3)), 1024, side, stride, side // 2)
    name = ["none", "relu", "gelu"][seed % 3]
    layer = SparseConv(conv, *deepcopy((conv.weight, conv.bias)), name, device)
    x = thin(0.05, rng.integers(1, 4), conv.in_channels, *rng.integers(1, 24, 2))
    expected, residual = conv(x), None
    if seed % 2 and name != "gelu":
        residual = torch.randn_like(expected).to(device.dtype, memory_format=torch.channels_last)
        expected += residual
    expected, before = getattr(F, name, torch.clone)(expected), deepcopy(residual)
    found = layer(x, residual)
    assert "_blocks" in vars(layer._product)
    assert found.dtype == device.dtype and found.is_contiguous(memory_format=torch.channels_last)
    assert (found - expected).norm() <= bound * expected.norm()
    assert residual is None or torch.equal(residual, before)


@pytest.mark.parametrize("precision", ["float32", "auto"])
def test_a_misleading_sample_and_a_nan_lose_nothing(precision):
    layer = SparseLinear(
        torch.ones(256, 64), torch.zeros(256), "relu", Device.choose("cpu", precision)
    )
    x = torch.ones(3 * SAMPLE, 64)
    x[::3], x[5, 63] = 0, torch.nan
    expected = x.sum(1, keepdim=True).expand(-1, 256)
    torch.testing.assert_close(layer(x).float(), expected, equal_nan=True)
    assert "_blocks" in vars(layer._product)
