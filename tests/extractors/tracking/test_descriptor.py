import torch

from vidgraph.extractors.objects.detectors.base import FeatureMap
from vidgraph.extractors.tracking.appearance import BANDS, WIDTH
from vidgraph.extractors.tracking.descriptor import describe


def described(pixels, boxes):
    early = torch.nn.functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), 8)
    return describe(FeatureMap(early, (1 / 8, 1 / 8)), pixels, torch.tensor([boxes]))[0]


def test_a_thing_is_like_itself_at_another_size_and_unlike_its_colours_swapped():
    pixels = torch.full((1, 200, 400, 3), 90, dtype=torch.uint8)
    red, blue = torch.tensor([200, 30, 30]), torch.tensor([30, 30, 200])
    boxes = [[8, 8, 104, 56], [120, 8, 312, 104], [8, 120, 104, 168]]
    for (x1, y1, x2, y2), colours in zip(
        boxes, [(red, blue), (red, blue), (blue, red)], strict=True
    ):
        pixels[0, y1:y2, x1:x2] = colours[1]
        pixels[0, y1 : (y1 + y2) // 2, x1:x2] = colours[0]
    small, large, swapped = described(pixels, boxes)
    assert small.shape == (BANDS * WIDTH,)
    assert (small - large).norm() < (small - swapped).norm() / 5


def test_empty_and_outlying_boxes_give_finite_numbers():
    pixels = torch.zeros((1, 32, 32, 3), dtype=torch.uint8)
    boxes = [[0, 0, 0, 0], [-50, -50, 90, 90], [100, 100, 120, 120]]
    assert described(pixels, boxes).isfinite().all()
