import pytest
import timm
import torch
from torch import nn

from support.networks import with_statistics
from vidgraph.extractors.optimize.stem import PixelStem
from vidgraph.extractors.runtime.device import Device
from vidgraph.extractors.runtime.preprocessing import Normalize

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def stems(precision):
    torch.manual_seed(0)
    resnet = with_statistics(timm.create_model("resnet18")).requires_grad_(False)
    normalize = Normalize(MEAN, STD, torch.float32)
    stock = nn.Sequential(normalize, resnet.conv1, resnet.bn1, resnet.act1, resnet.maxpool)
    return PixelStem(resnet, MEAN, STD, Device.choose("cpu", precision)), stock


@pytest.mark.parametrize("onednn", [True, False])
def test_it_equals_the_stock_stem_at_odd_and_even_sizes(onednn, monkeypatch):
    if not onednn:
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    ours, stock = stems("float32")
    for size in ((1, 1), (2, 5), (7, 8), (30, 3), (21, 22)):
        pixels = torch.randint(256, (2, 3, *size), dtype=torch.uint8)
        torch.testing.assert_close(ours(pixels), stock(pixels), rtol=1e-4, atol=1e-5)


def test_a_flat_picture_suffers_only_the_rounding_of_the_result():
    ours, stock = stems("auto")
    pixels = torch.randint(256, (50, 3, 1, 1), dtype=torch.uint8).expand(-1, -1, 20, 20)
    found, expected = (stem(pixels)[..., 2, 2].float() for stem in (ours, stock))
    torch.testing.assert_close(found, expected, rtol=2**-8, atol=1e-3)
