import pytest
import torch
from torchvision.ops import MultiScaleRoIAlign, roi_align

from vidgraph.extractors.objects.detectors.rcnn import roi_align as ours


@pytest.fixture
def boxes():
    torch.manual_seed(0)
    corners = torch.rand(2, 40, 2) * 300 - 30
    return torch.cat([corners, corners + torch.rand(2, 40, 2) ** 2 * 700 + 0.1], 2)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 2])
def test_one_level_equals_torchvisions(boxes, samples, aligned, monkeypatch):
    monkeypatch.setitem(ours.CHUNK, "cpu", 5000)
    values = torch.randn(2, 5, 20, 27)
    stock = roi_align(values, list(boxes), 6, 1 / 16, samples, aligned).unflatten(0, (2, 40))
    for step in (1, 2):
        crops = ours.RoiAlign(6, samples, aligned, step).run(lambda x: x, [values], [16], boxes)
        torch.testing.assert_close(crops, stock[..., ::step, ::step], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.bfloat16, 0.04)])
def test_a_pyramid_equals_torchvisions(boxes, dtype, error):
    maps = {
        str(stride): torch.randn(2, 4, 512 // stride, 640 // stride) for stride in (4, 8, 16, 32)
    }
    stock = MultiScaleRoIAlign(list(maps), 7, 2)(maps, list(boxes), [(512, 640)] * 2)
    levels = [values.to(dtype) for values in maps.values()]
    crops = ours.RoiAlign(7, 2, False).run(torch.Tensor.float, levels, [4, 8, 16, 32], boxes)
    torch.testing.assert_close(crops.flatten(0, 1), stock, atol=error, rtol=0)
