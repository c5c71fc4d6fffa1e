import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime.device import Device


@pytest.fixture
def device():
    return replace(Device.choose("cpu", "float32"), threads=2)


@pytest.mark.parametrize("name", ["cuda:99", "gpu", ""])
def test_an_absent_device_is_refused_with_the_choices(name):
    with pytest.raises(ModelError, match="it has cpu"):
        Device.choose(name, "auto")


def test_processors_without_the_instructions_get_float32_and_no_int8(monkeypatch):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_vnni_supported", lambda: False)
    assert Device.choose("cpu", "auto").dtype == torch.float32
    with pytest.raises(ModelError, match="VNNI"):
        Device.choose("cpu", "int8")


def test_upload_copies_its_frames(device):
    frames = np.random.default_rng(0).integers(0, 255, (2, 4, 6, 3), np.uint8)
    pixels, expected = device.upload(list(frames[:, ::-1])), frames[:, ::-1].copy()
    frames[:] = 0
    assert np.array_equal(pixels, expected)


def test_map_runs_frames_at_once_and_keeps_their_order(device):
    both = threading.Barrier(2, timeout=30)

    def work(x, y):
        both.wait()
        assert torch.is_inference_mode_enabled()
        assert (len(x), torch.get_num_threads()) == (1, 1)
        return {"sum": x + y, "nested": device.map(torch.neg, x.repeat(3))[:1]}

    found = device.map(work, torch.arange(6), torch.arange(6) * 10)
    assert found["sum"].tolist() == [0, 11, 22, 33, 44, 55]
    assert found["nested"].tolist() == [0, -1, -2, -3, -4, -5]


def test_map_raises_a_frames_error_and_works_afterwards(device):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        device.map(lambda x: 6 // x, torch.tensor([1, 0, 2]))
    assert device.map(lambda x: 6 // x, torch.tensor([1, 3, 2])).tolist() == [6, 2, 3]
