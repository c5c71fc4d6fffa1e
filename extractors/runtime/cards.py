"""Which GPUs this process may use, and what to install when torch cannot use them."""

import ctypes
import warnings

import torch

from ..errors import ModelError

_NO_DEVICE = 100, 34  # the driver's answers when no card is visible, or it is only a stub
_OR_CPU = "or pass --device cpu"


def find_device(name: str | None) -> torch.device:
    """The named device. With no name, the first card; the CPU only if there is none."""
    if name == "cpu" or (name == "mps" and torch.backends.mps.is_available()):
        return torch.device(name)
    cards = [f"cuda:{index}" for index in range(card_count())]
    if name in (None, "auto") and not cards:
        return torch.device("cpu")
    wanted = "cuda:0" if name in (None, "auto", "cuda") else name
    if wanted not in cards:
        present = ["cpu", *cards, *["mps"] * torch.backends.mps.is_available()]
        raise ModelError(f"no device {name!r} on this machine; it has {', '.join(present)}")
    _check_kernels(card := torch.device(wanted))
    return card


def card_count() -> int:
    """How many cards torch has. It is an error if the driver offers some that torch cannot use."""
    with warnings.catch_warnings(action="ignore"):
        if torch.cuda.is_available():
            return torch.cuda.device_count()
    status, version = driver_state()
    if status in _NO_DEVICE:
        return 0
    if status:
        raise ModelError(
            f"NVIDIA's driver does not start (CUDA error {status}). See whether nvidia-smi works, "
            f"and restart the machine if the driver was just upgraded, {_OR_CPU}"
        )
    built = f"is built for CUDA {torch.version.cuda}" if torch.version.cuda else "has no CUDA"
    raise ModelError(
        f"there is a GPU, but torch {torch.__version__} {built}, and the driver supports up to "
        f"CUDA {version}. Install a build of torch and torchvision for that or an earlier CUDA "
        f"(https://pytorch.org/get-started/locally/), or a newer driver, {_OR_CPU}"
    )


def driver_state() -> tuple[int, str]:
    """The driver's status and CUDA version. Unlike /dev, it heeds what the job was allotted."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return _NO_DEVICE[0], ""
    driver.cuDriverGetVersion(ctypes.byref(version := ctypes.c_int()))
    return driver.cuInit(0), f"{version.value // 1000}.{version.value % 1000 // 10}"


def _check_kernels(card: torch.device) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=card).add_(1).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        if "no kernel image" not in cause:
            raise ModelError(f"{card} cannot be used ({cause}). Free it, {_OR_CPU}") from error
        major, minor = torch.cuda.get_device_capability(card)
        raise ModelError(
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(card)} "
            f"(sm_{major}{minor}), only for {', '.join(torch.cuda.get_arch_list())}. Install a "
            "build of torch and torchvision that has (https://pytorch.org/get-started/locally/; "
            f"for a V100, the one for CUDA 12.6), {_OR_CPU}"
        ) from error
