import numpy as np
import torch
from torchvision.models.detection.roi_heads import paste_masks_in_image

from vidgraph.store.masks import paste


def test_pasting_equals_torchvisions_even_across_the_frames_edges():
    rng = np.random.default_rng(0)
    masks = rng.integers(0, 256, (60, 28, 28), np.uint8)
    corners = rng.uniform(-10, 70, (60, 2))
    boxes = np.hstack([corners, corners + rng.uniform(11, 90, (60, 2))]).astype(np.float32)
    stock = paste_masks_in_image(torch.tensor(masks)[:, None] / 255, torch.tensor(boxes), (80, 120))
    decided = (stock[:, 0] - 0.5).abs().numpy() > 1e-4
    assert (paste(masks, boxes, (120, 80)) == (stock[:, 0].numpy() > 0.5))[decided].all()


def test_without_rounding_a_full_mask_is_its_box():
    full = np.full((1, 28, 28), 255, np.uint8)
    expected = np.zeros((1, 40, 50), bool)
    expected[0, 5:25, 10:30] = True
    assert (paste(full, [[10, 5, 30, 25]], (50, 40), whole_pixels=False) == expected).all()


def test_empty_slots_and_boxes_outside_the_frame_are_blank():
    full = np.full((3, 14, 14), 255, np.uint8)
    pasted = paste(full, [[0, 0, 0, 0], [60, 60, 90, 90], [-40, -40, -9, -9]], (50, 40))
    assert pasted.shape == (3, 40, 50)
    assert not pasted.any()
