import numpy as np
import torch
from torchvision.ops import box_iou

from vidgraph.extractors.objects.boxes import coverage, gap, iou, stabilise


def test_iou_equals_torchvision():
    corners = np.sort(np.random.default_rng(0).uniform(0, 100, (30, 2, 2)), 1).reshape(-1, 4)
    expected = box_iou(torch.from_numpy(corners), torch.from_numpy(corners))
    np.testing.assert_allclose(iou(corners[:, None], corners), expected, atol=1e-9)


def test_boxes_without_area_overlap_nothing():
    assert iou(np.zeros(4, np.float32), np.zeros(4, np.float32)) == 0


def test_gap_and_coverage():
    box = np.array([0, 0, 10, 10])
    assert gap(box, np.array([13, 14, 20, 20])) == 5
    assert gap(box, np.array([5, 5, 20, 20])) == 0
    assert coverage(box, np.array([5, 0, 25, 10])) == 0.25


def test_stabilising_undoes_the_camera():
    box = np.array([10.0, 20, 30, 60])
    seen = np.stack([box, 2 * box + [5, -7, 5, -7]])[:, None]
    np.testing.assert_allclose(stabilise(seen, np.array([[1, 0, 0], [2, 5, -7]]))[:, 0], [box, box])
