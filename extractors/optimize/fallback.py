"""Using a rewritten network only where it works and agrees with the stock one."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity

from ..runtime.device import Device

log = logging.getLogger(__name__)


EXACT = 0.9999  # the least cosine with the stock network's outputs, in float32
ROUNDED = 0.97  # and in fewer bits


def fastest[Network](
    name: str,
    device: Device,
    build: Callable[[Device], Network],
    probe: Callable[[Network], Sequence[Tensor]],
    least: float = ROUNDED,
) -> Network:
    """The first of these whose `probe` agrees with the last's: rewritten in the device's precision,
    rewritten in float32, unmodified. It logs why it passed one over.

    `build` must start from a fresh copy of the weights each time.
    """

    def outputs(network: Network) -> list[Tensor]:
        with torch.inference_mode():
            return [each.flatten().cpu().double() for each in probe(network)]

    in_float32 = replace(
        device,
        dtype=torch.float32,
        precision="auto" if device.precision == "int8" else device.precision,
    )
    plain = build(replace(in_float32, optimize=False))
    expected, faults = outputs(plain), []
    for candidate in dict.fromkeys([device, in_float32]) if device.optimize else ():
        try:
            network = build(candidate)
            pairs = zip(outputs(network), expected, strict=True)
            cosines = [
                cosine_similarity(*pair, 0, 1e-30) for pair in pairs if any(map(torch.any, pair))
            ]
            cosine = float(torch.stack(cosines).min()) if cosines else 1.0
        except (torch.OutOfMemoryError, torch.AcceleratorError):
            raise
        except Exception as error:  # torch's private calls change, and a forward can raise anything
            faults.append(f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}")
            continue
        if cosine >= (EXACT if candidate == in_float32 else least):
            if faults:
                log.warning("%s runs in float32, as fewer bits failed (%s)", name, faults[0])
            return network
        faults.append(f"a cosine of {cosine:.4f} with the stock network on a test picture")
    if faults:
        log.warning(
            "%s runs unmodified and more slowly, as rewriting failed (%s)", name, faults[-1]
        )
    return plain
