"""The transforms of Winograd's F(4 x 4, 3 x 3), for the points 1, 0, -1, 2, -1/2 and infinity.

Maps are (B, H, W, C) with C a multiple of WIDTH. Their tiles are numbered in reading order, and
(T, 36, C) holds the terms of T tiles from number `first` on.
"""

from typing import Any

from . import WIDTH
from .compiling import Loop, helper
from .vectors import load, maximum, scratch, store


@helper
def _to_terms(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    """The paper's B^T."""
    odd, even = d - b, e - c
    return (
        e - b - 2.5 * c - 0.5 * d,
        a + e - 2 * c - 1.5 * odd,
        e + b + 0.5 * c - 2.5 * d,
        even + 0.5 * odd,
        even - 2 * odd,
        b + f - 2 * d - 1.5 * even,
    )


@helper
def _to_pixels(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> Any:
    """The paper's A^T."""
    even, odd = a + c, a - c
    return (
        even + b + d + e,
        odd + 2 * d - 0.5 * e,
        even + 4 * d + 0.25 * e,
        odd + 8 * d - 0.125 * e + f,
    )


@helper
def _corner(tile: int, height: int, width: int) -> tuple[int, int, int]:
    line, column = divmod(tile, (width + 3) // 4)
    image, row = divmod(line, (height + 3) // 4)
    return image, 4 * row, 4 * column


@Loop
def scatter(start: int, stop: int, first: int, maps: Any, terms: Any) -> None:
    """Fill `terms` from the 6 x 6 pixels around each tile. Beyond the border are zeros."""
    _, height, width, channels = maps.shape
    half = scratch(36 * WIDTH).reshape(6, 6, WIDTH)  # transformed down the columns
    zero = load(half, (0, 0, 0), WIDTH)

    def pixel(image: int, y: int, x: int, c: int) -> Any:
        return load(maps, (image, y, x, c), WIDTH) if 0 <= y < height and 0 <= x < width else zero

    def at(i: int, j: int) -> Any:
        return load(half, (i, j, 0), WIDTH)

    for t in range(start, stop):
        n, y, left = _corner(first + t, height, width)
        for c in range(0, channels, WIDTH):
            for j in range(6):
                x = left + j - 1
                above = pixel(n, y - 1, x, c), pixel(n, y, x, c), pixel(n, y + 1, x, c)
                below = pixel(n, y + 2, x, c), pixel(n, y + 3, x, c), pixel(n, y + 4, x, c)
                column = _to_terms(*(above + below))
                for i in range(6):
                    store(half, (i, j, 0), column[i])
            for i in range(6):
                row = _to_terms(at(i, 0), at(i, 1), at(i, 2), at(i, 3), at(i, 4), at(i, 5))
                for j in range(6):
                    store(terms, (t, 6 * i + j, c), row[j])


@Loop
def gather(start: int, stop: int, first: int, terms: Any, maps: Any, floor: float) -> None:
    """Fill each tile of `maps` from its terms, with no value under `floor`."""
    _, height, width, channels = maps.shape
    half = scratch(24 * WIDTH).reshape(4, 6, WIDTH)

    def term(t: int, k: int, c: int) -> Any:
        return load(terms, (t, k, c), WIDTH)

    def at(i: int, j: int) -> Any:
        return load(half, (i, j, 0), WIDTH)

    for t in range(start, stop):
        n, top, left = _corner(first + t, height, width)
        for c in range(0, channels, WIDTH):
            for j in range(6):
                above = term(t, j, c), term(t, j + 6, c), term(t, j + 12, c)
                below = term(t, j + 18, c), term(t, j + 24, c), term(t, j + 30, c)
                column = _to_pixels(*(above + below))
                for i in range(4):
                    store(half, (i, j, 0), column[i])
            for i in range(min(4, height - top)):
                row = _to_pixels(at(i, 0), at(i, 1), at(i, 2), at(i, 3), at(i, 4), at(i, 5))
                for j in range(4):
                    if left + j < width:
                        store(maps, (n, top + i, left + j, c), maximum(row[j], floor))
