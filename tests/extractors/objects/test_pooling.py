import pytest
import torch
from torchvision.ops import roi_align

from vidgraph.extractors.objects.detectors.base import FeatureMap
from vidgraph.extractors.objects.pooling import roi_mean


@pytest.mark.parametrize("grid", [(1, 1), (6, 1), (2, 3), (7, 7)])
@pytest.mark.parametrize("seed", range(4))
def test_equals_roi_align_for_boxes_inside_across_and_outside_the_map(grid, seed):
    torch.manual_seed(seed)
    height, width = torch.randint(1, 30, (2,)).tolist()
    values, scale = torch.randn(2, 5, height, width), (0.25, 0.125)
    frame = torch.tensor([width / scale[0], height / scale[1]])
    corners = (torch.rand(2, 40, 2) * 1.6 - 0.4) * frame
    boxes = torch.cat((corners, corners + (torch.rand(2, 40, 2) ** 2 + 1e-3) * frame), -1)
    expected = roi_align(values, list(boxes * torch.tensor(scale * 2)), grid, aligned=True)
    found = roi_mean(FeatureMap(values, scale), boxes, grid)
    torch.testing.assert_close(found.flatten(0, 1), expected, rtol=1e-4, atol=1e-4)


def test_a_box_without_area_gets_the_feature_at_its_place():
    values = torch.arange(12.0).view(1, 1, 3, 4)
    assert roi_mean(FeatureMap(values, (1, 1)), torch.tensor([[[2.5, 1.5, 2.5, 1.5]]])) == 6


def test_no_boxes():
    features = FeatureMap(torch.ones(2, 3, 4, 5), (1, 1))
    assert roi_mean(features, torch.empty(2, 0, 4), (2, 2)).shape == (2, 0, 3, 2, 2)
