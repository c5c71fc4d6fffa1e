import pytest
import torch
from torch.nn import functional as F

from vidgraph.extractors.device import Device
from vidgraph.extractors.kernels import SparseLinear


@pytest.mark.parametrize(("precision", "bound"), [("float32", 1e-5), ("auto", 0.01)])
@pytest.mark.parametrize("share", [0, 0.002, 0.05, 0.5])
def test_skipping_zeros_changes_no_product(share, precision, bound):
    torch.manual_seed(0)
    weight, bias = torch.randn(24, 100), torch.randn(24)
    layer = SparseLinear(weight, bias, "relu", Device.choose("cpu", precision))
    for rows in ((2, 37), (1,), (0,)):
        x = torch.randn(*rows, 100).where(torch.rand(*rows, 100) < share, 0)
        found, expected = layer(x), F.linear(x, weight, bias).relu()
        assert found.shape == expected.shape
        assert (found - expected).norm() <= bound * expected.norm()
