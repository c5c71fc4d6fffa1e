"""Inputs and seeded weights for the tests of networks."""

from functools import cache

import numpy as np
import torch

from support.footage import sample
from vidgraph.pipeline.video.reading import read_frames


@cache
def real_frames(name="bikes.mp4", count=3):
    """(count, H, W, 3) uint8."""
    return torch.from_numpy(np.array(read_frames(sample(name), count=count).pixels))


@torch.no_grad()
def with_statistics(module):
    """Fresh batch norms do nothing, or give zeros, and so would hide a faulty fold."""
    for norm in module.modules():
        if getattr(norm, "running_var", None) is not None:
            for each in (norm.weight, norm.running_var):
                each.uniform_(0.5, 1.5)
            for each in (norm.bias, norm.running_mean):
                each.normal_(0, 0.1)
    return module.eval()
