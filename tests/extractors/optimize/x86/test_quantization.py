import pytest
import torch
from torch.nn import functional as F

from vidgraph.extractors.optimize.x86.quantization import Int8Linear
from vidgraph.extractors.runtime.device import Device

pytestmark = pytest.mark.usefixtures("any_x86")


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.01, 0), (100, 300), (1, -5), (0, 0)])
@pytest.mark.parametrize("tokens", [1, 37])
def test_a_linear_layer_follows_the_range_of_its_input(tokens, gain, offset):
    torch.manual_seed(0)
    weight, bias = torch.randn(40, 48), torch.randn(40)
    if not torch.cpu._is_vnni_supported():
        weight[:, 1::2] = 0  # AVX2 adds neighbouring products in 16 bits, which would overflow
    x = gain * torch.randn(2, tokens, 48) + offset
    found = Int8Linear(weight, bias, "relu", Device.choose("cpu", "auto"))(x)
    expected = F.linear(x, weight, bias).relu()
    assert (found - expected).norm() < 0.03 * expected.norm()
