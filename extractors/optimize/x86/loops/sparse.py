"""A convolution that multiplies only the values of its input that are not zero.

A tile of pixels goes through one run of input channels and one block of outputs at a time, so that
the weights in use fit the first-level cache.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .compiling import Loop, helper
from .sparse_steps import BLOCK, INTERLEAVED, LISTED, add_two, list_used
from .vectors import load, maximum, prefetch, scratch, store

TILE = 128  # pixels
AHEAD = 8  # pixels; they lie too far apart for the processor to fetch them by itself
LINE = 32  # bfloat16 values in a cache line
RUN_BYTES = 256  # of a pixel's channels


def in_blocks(weight: Tensor) -> Tensor:
    """(N, C, side, side) to the (blocks, side, side, runs, run * BLOCK) that `convolve` takes."""
    if weight.dtype == torch.bfloat16:
        weight = weight.unflatten(0, (-1, 32))[:, np.argsort(INTERLEAVED)].flatten(0, 1)
    run = math.gcd(weight.shape[1], RUN_BYTES // weight.element_size())
    blocks = weight.unflatten(1, (-1, run)).unflatten(0, (-1, BLOCK))
    return blocks.permute(0, 4, 5, 2, 3, 1).flatten(-2).contiguous()


@helper
def _list_tile(maps: Any, first: int, count: int, stride: int, shape: Any, lists: Any) -> None:
    """Make a list for each tap, run and pixel, in that order. Each is of even length."""
    _, height, width, _ = maps.shape
    _, side, _, runs, size = shape
    values, offsets, ends = lists
    down, across, run = -(-height // stride), -(-width // stride), size // BLOCK
    used = 0
    for part in range(side * side * runs):
        tap, channel = part // runs, part % runs * run
        down_by, right_by = tap // side - side // 2, tap % side - side // 2
        line, x = divmod(first, across)
        image, y = divmod(line, down)
        for pixel in range(count):
            row, column = y * stride + down_by, x * stride + right_by
            if 0 <= row < height and 0 <= column < width:
                for c in range(0, run, LINE):
                    prefetch(maps, (image, row, column + AHEAD * stride, channel + c))
                for c in range(0, run, LISTED):
                    place = image, row, column, channel + c
                    used += list_used(maps, place, c, values, offsets, (used,))
                values[used] = offsets[used] = 0
                used += used & 1
            ends[part, pixel] = used
            x += 1
            if x == across:
                x, y, image = (0, y + 1, image) if y + 1 < down else (0, 0, image + 1)


@Loop
def convolve(
    start: int,
    stop: int,
    maps: Any,
    weight: Any,
    bias: Any,
    stride: int,
    floor: float,
    add: bool,
    result: Any,
) -> None:
    """From (B, H, W, C) `maps`, write or `add` to (pixels, N), with no value under `floor`.

    The padding is half the kernel's side. A step is a pixel of the result.
    """
    parts = weight.reshape(len(weight), -1, weight.shape[-1])
    last, tile = parts.shape[1] - 1, min(TILE, stop - start + 1)
    room = tile * parts[0].size // BLOCK + LISTED
    values, offsets = np.empty(room, maps.dtype), np.empty(room, np.uint16)
    ends, partial = np.empty((last + 1, tile), np.int64), scratch(tile * BLOCK)
    for first in range(start, stop, tile):
        count = min(tile, stop - first)
        _list_tile(maps, first, count, stride, weight.shape, (values, offsets, ends))
        for block in range(len(parts)):
            k, biases = 0, load(bias, (block * BLOCK,), BLOCK)
            for part in range(last + 1):
                weights = parts[block, part]
                for pixel in range(count):
                    sums = load(partial, (pixel * BLOCK,), BLOCK) if part else biases
                    end = ends[part, pixel]
                    while k < end:
                        sums, k = add_two(sums, weights, values, offsets, (k,)), k + 2
                    if part < last:
                        store(partial, (pixel * BLOCK,), sums)
                        continue
                    place = first + pixel, block * BLOCK
                    for c in range(0, BLOCK, LINE):
                        prefetch(result, (first + pixel + AHEAD, block * BLOCK + c))
                    if add:
                        sums = sums + load(result, place, BLOCK)
                    store(result, place, maximum(sums, floor))
