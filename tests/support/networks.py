"""Inputs and seeded weights for the tests of networks."""

from functools import cache

import numpy as np
import pytest
import torch

from support.footage import sample
from vidgraph import read_frames
from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.timm_files import timm_file


def published(model):
    """The file of a timm model's weights. Not every mirror of the hub has more than the ResNets."""
    try:
        return timm_file(model, None)
    except ModelError as error:
        if model.startswith("resnet"):
            raise
        pytest.skip(str(error))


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
