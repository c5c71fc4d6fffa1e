"""What an x86 processor offers to the rewritten layers."""

import torch

from ...runtime.device import Device


def has_onednn(device: Device) -> bool:
    """Whether oneDNN's fused x86 kernels can be called."""
    return (
        device.torch.type == "cpu"
        and torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    )


def is_bound_by_arithmetic(device: Device) -> bool:
    """Whether saving multiplications is worth further passes over memory. Not with AMX."""
    amx = device.dtype == torch.bfloat16 and torch.cpu._is_amx_tile_supported()
    return has_onednn(device) and not amx
