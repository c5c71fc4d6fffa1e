from copy import deepcopy
from dataclasses import replace

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional as F
from torchvision.ops import FrozenBatchNorm2d

from support.networks import with_statistics
from vidgraph.extractors.optimize.kernels import FusedConv
from vidgraph.extractors.optimize.tuning import tune
from vidgraph.extractors.runtime.device import Device

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture(params=["oneDNN", "plain"])
def device(request, monkeypatch):
    if request.param == "plain":  # the code that a GPU or an Arm processor runs
        monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    return Device.choose("cpu", "float32")


def check(module, device, *inputs):
    expected = deepcopy(with_statistics(module))
    tuned = tune(module, device)
    for x in inputs:
        before = x.clone()
        torch.testing.assert_close(tuned(x), expected(before.clone()), rtol=1e-3, atol=1e-4)
        assert torch.equal(x, before)
    return tuned


class Wired(nn.Module):
    def __init__(self, wiring):
        super().__init__()
        self.a, self.b, self.c = (nn.Conv2d(8, 8, 3, padding=1) for _ in range(3))
        self.norm, self.wiring = FrozenBatchNorm2d(8), wiring

    def forward(self, x):
        return self.wiring(self, x)


WIRINGS = {
    "the input is the residual": lambda m, x: F.relu(m.norm(m.a(x)) + x),
    "the residual is returned too": lambda m, x: (y := m.a(x), m.c(m.b(y)) + y),
    "the residual is read later": lambda m, x: (m.c(m.b(y := m.a(x))) + y) * m.b(y),
    "a view of the residual lives on": lambda m, x: ((y := m.a(x))[:, :2], m.c(m.b(y)) + y),
    "the residual feeds the same layer": lambda m, x: m.b(y := m.a(x)) + y,
    "the residual is broadcast": lambda m, x: F.relu(m.a(x) + x.mean((2, 3), keepdim=True)),
    "a number is added": lambda m, x: m.a(x) + x.shape[1],
    "a result is added to itself": lambda m, x: (y := m.a(x)) + y,
    "the sum is weighted": lambda m, x: torch.add(m.a(x), x, alpha=2),
    "the result is read before its norm": lambda m, x: m.norm(y := m.a(x)) * y,
    "an input is overwritten before the sum": lambda m, x: m.b(y := m.a(x)) + m.c(y.relu_()),
    "a layer is used twice": lambda m, x: m.norm(m.a(F.relu(m.a(x)))),
    "the input decides": lambda m, x: m.norm(m.a(x)) if x.shape[2] > 6 else m.b(x),
}


@pytest.mark.parametrize("wiring", WIRINGS)
def test_fusing_keeps_results_and_spares_tensors_in_use(wiring, device):
    inputs = [torch.randn(2, 8, side, 9) for side in (5, 12)]
    inputs.append(inputs[0].contiguous(memory_format=torch.channels_last))
    check(Wired(WIRINGS[wiring]), device, *inputs)


def test_norms_are_folded_away_in_two_and_three_dimensions(device):
    flat = nn.Sequential(nn.Conv2d(4, 8, 3, 2, 2, 2, groups=2), nn.BatchNorm2d(8), nn.GELU())
    deep = nn.Sequential(nn.Conv3d(4, 8, (3, 1, 1), bias=False), nn.BatchNorm3d(8), nn.ReLU())
    for module, shape in ((flat, (1, 4, 9, 7)), (deep, (2, 4, 5, 6, 7))):
        tuned = check(module, device, torch.randn(shape))
        assert [isinstance(each, FusedConv) for each in tuned.children()] == [True]


def test_the_stems_pool_at_odd_and_even_sizes(device):
    stem = nn.Sequential(nn.Conv2d(3, 32, 1), nn.MaxPool2d(3, 2, 1))
    check(stem, device, *(torch.randn(2, 3, *size) for size in ((1, 1), (2, 5), (7, 8), (12, 3))))


def test_unusual_padding_and_empty_batches(device):
    convs = [nn.Conv2d(4, 4, 3, padding="same"), nn.Conv2d(4, 4, 3, 1, 1, padding_mode="reflect")]
    module = nn.Sequential(*convs, nn.Conv2d(4, 4, 1), nn.Flatten(), nn.Linear(100, 3), nn.ReLU())
    check(module, device, torch.randn(2, 4, 5, 5), torch.randn(0, 4, 5, 5))


def test_optional_arguments_still_work(device):
    class Optional(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(4, 4)

        def forward(self, x, shift=None):
            return self.layer(x) if shift is None else F.linear(x, self.layer.weight) + shift

    module, x = Optional(), torch.randn(3, 4)
    expected = module(x), module(x, 2)
    tuned = tune(module, device)
    torch.testing.assert_close((tuned(x), tuned(x, 2)), expected)


@pytest.mark.parametrize(
    "name", ["test_resnet", "test_efficientnet", "test_convnext", "test_nfnet", "test_vit"]
)
def test_timm_families(name):
    device, x = Device.choose("cpu", "float32"), torch.randn(2, 3, 160, 160)
    network = with_statistics(timm.create_model(name, num_classes=0))
    expected = network(x)
    exact = tune(deepcopy(network), device)(x)
    torch.testing.assert_close(exact, expected, rtol=1e-3, atol=1e-4)
    half = replace(device, dtype=Device.choose("cpu", "auto").dtype)
    rounded = tune(network, half, exact_start=True)(x)
    assert rounded.dtype == half.dtype
    assert F.cosine_similarity(rounded.float(), expected).min() > 0.995
