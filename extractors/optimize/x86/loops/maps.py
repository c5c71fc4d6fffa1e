"""Small passes over tensors whose last axis is a multiple of WIDTH."""

from typing import Any

from . import WIDTH
from .compiling import Loop, helper
from .vectors import as_exponent, greatest, load, maximum, store, total

# Adding this rounds a float32 to an integer, and leaves the exponent of 2 ** it in the lowest bits.
_ROUNDER = 2.0**23 + 127


@Loop
def max_pool(start: int, stop: int, maps: Any, result: Any) -> None:
    """3 x 3 with a stride of 2, over (B, H, W, C). A step is a row of the result."""
    _, height, width, channels = maps.shape
    for line in range(start, stop):
        image, y = divmod(line, result.shape[1])
        for x in range(result.shape[2]):
            for c in range(0, channels, WIDTH):
                best = load(maps, (image, 2 * y, 2 * x, c), WIDTH)
                for row in (max(2 * y - 1, 0), 2 * y, min(2 * y + 1, height - 1)):
                    for column in (max(2 * x - 1, 0), 2 * x, min(2 * x + 1, width - 1)):
                        best = maximum(best, load(maps, (image, row, column, c), WIDTH))
                store(result, (image, y, x, c), best)


@Loop
def rescale(start: int, stop: int, rows: Any, gain: float, offset: float, result: Any) -> None:
    for row in range(start, stop):
        for c in range(0, rows.shape[1], WIDTH):
            store(result, (row, c), load(rows, (row, c), WIDTH) * gain + offset)


@helper
def _exp2(x: Any) -> Any:
    """2 ** x for x <= 0, to a relative 0.0001, which bfloat16 cannot show."""
    x = maximum(x, -100)
    shifted = x + _ROUNDER
    rest = x - (shifted - _ROUNDER)
    return as_exponent(shifted) * (((0.05517 * rest + 0.24261) * rest + 0.69326) * rest + 0.99993)


@Loop
def exponentiate(start: int, stop: int, logits: Any, sums: Any) -> None:
    """Softmax in base 2 and in place, but for the division by each row's sum."""
    length = logits.shape[1]
    for row in range(start, stop):
        best = load(logits, (row, 0), WIDTH)
        for c in range(WIDTH, length, WIDTH):
            best = maximum(best, load(logits, (row, c), WIDTH))
        peak, summed = greatest(best), best * 0
        for c in range(0, length, WIDTH):
            shares = _exp2(load(logits, (row, c), WIDTH) - peak)
            store(logits, (row, c), shares)
            summed = summed + shares
        sums[row] = total(summed)
