"""Machines that are not at hand, by the answers of their driver and their torch."""

from unittest import mock

import pytest
import torch

from vidgraph.extractors.errors import ModelError
from vidgraph.extractors.runtime import cards
from vidgraph.extractors.runtime.device import Device


@pytest.fixture
def machine(monkeypatch):
    def answer(status, version="12.4", usable=False):
        monkeypatch.setattr(cards, "driver_state", lambda: (status, version))
        monkeypatch.setattr(torch.cuda, "is_available", lambda: usable)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)

    return answer


def test_only_a_job_without_a_card_runs_on_the_cpu_unasked(machine):
    machine(100)
    assert cards.find_device(None).type == "cpu"
    for status, message in (0, r"supports up to CUDA 12\.4\. Install"), (803, "nvidia-smi"):
        machine(status)
        with pytest.raises(ModelError, match=message):
            cards.find_device(None)
        assert cards.find_device("cpu").type == "cpu"


def test_a_card_without_kernels_says_what_to_install(machine, monkeypatch):
    machine(0, usable=True)
    error = RuntimeError("CUDA error: no kernel image is available for execution on the device")
    monkeypatch.setattr(torch, "ones", mock.Mock(side_effect=error))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Tesla V100")
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80"])
    with pytest.raises(ModelError, match=r"Tesla V100 \(sm_70\), only for sm_75, sm_80\. Install"):
        cards.find_device(None)


def test_apples_gpu_takes_the_plain_path(machine, monkeypatch):
    machine(100)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    device = Device.choose("mps", "auto")
    assert (device.torch.type, device.dtype, device.optimize) == ("mps", torch.float32, False)
