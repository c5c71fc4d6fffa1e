"""A convolution that visits only the values of its input that are not zero.

Those of pixel p are `values[starts[p]:starts[p + 1]]`, and lie in the same slice of `channels`.
"""

from typing import Any

import torch

from .compiling import Loop
from .vectors import load, load_shuffled, lowest_bit, maximum, nonzero, store

RUN = 64  # input channels looked through at once
BLOCK = 128 if torch.backends.cpu.get_cpu_capability() == "AVX512" else 64  # eight registers


@Loop
def compress(_: int, __: int, pixels: Any, starts: Any, channels: Any, values: Any) -> None:
    """List what is not zero in (P, C) `pixels`. It is one step."""
    used = 0
    for pixel in range(len(pixels)):
        starts[pixel] = used
        for run in range(0, pixels.shape[1], RUN):
            found = nonzero(load(pixels, (pixel, run), RUN))
            while found:
                channel = run + lowest_bit(found)
                channels[used] = channel
                store(values, (used,), load(pixels, (pixel, channel), 1))
                used, found = used + 1, found & (found - 1)
    starts[len(pixels)] = used


@Loop
def convolve(
    start: int,
    stop: int,
    starts: Any,
    channels: Any,
    values: Any,
    height: int,
    width: int,
    weight: Any,
    bias: Any,
    stride: int,
    floor: float,
    add: bool,
    result: Any,
) -> None:
    """Write or `add` to the (B, h, w, N) result, with no value under `floor`.

    `weight` is (N / BLOCK, side, side, C, BLOCK), in the order that `load_shuffled` undoes, and the
    padding is half its side. A step is one block of one pixel, and a block's steps come together,
    so that its weights stay in the cache.
    """
    count, down, across, _ = result.shape
    side = weight.shape[1]
    line, x = divmod(start, across)
    for _ in range(start, stop):
        plane, y = divmod(line, down)
        block, image = divmod(plane, count)
        place = image, y, x, block * BLOCK
        sums = load(bias, (block * BLOCK,), BLOCK)
        if add:
            sums = sums + load(result, place, BLOCK)
        top, left = y * stride - side // 2, x * stride - side // 2
        for i in range(max(0, -top), min(side, height - top)):
            for j in range(max(0, -left), min(side, width - left)):
                pixel = (image * height + top + i) * width + left + j
                for k in range(starts[pixel], starts[pixel + 1]):
                    row = load_shuffled(weight, (block, i, j, channels[k], 0), BLOCK)
                    sums = sums + row * values[k]
        store(result, place, maximum(sums, floor))
        line, x = (line + 1, 0) if x + 1 == across else (line, x + 1)
