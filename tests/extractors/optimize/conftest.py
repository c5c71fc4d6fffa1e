"""The kernels are tested on every x86 processor, also where they would not be chosen."""

import platform

import pytest
import torch

from vidgraph.extractors.optimize import attention


@pytest.fixture
def any_x86(monkeypatch):
    if platform.machine() != "x86_64":
        pytest.skip("the loops are written for x86")
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(attention, "has_fast_attention", lambda *_: False)
