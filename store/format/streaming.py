"""Reading many rows of a part in order, in bounded memory, checking each."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError
from .encoding import checksum
from .files import BLOCK, Bytes
from .parts import Ints, Part


def scan(
    part: Part, name: str, rows: Ints, damaged: Callable[[int, DamageError], None]
) -> Iterator[Bytes]:
    """The bytes of an array's `rows` (sorted), in blocks. Calls `damaged` for each bad row."""
    layout = part.arrays[name]
    file = f"{part.path}/{name}/{layout.shard}"
    altered = DamageError(part.folder.place(file), "is altered: its checksum differs")
    starts, stops, checksums = part.extents(name)
    for run in np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []:
        ends, expected = (stops[run] * layout.row_bytes).tolist(), checksums[run].tolist()
        done, running = 0, 0  # rows checked, and the checksum so far of the next
        for offset in range(int(starts[run[0]]) * layout.row_bytes, ends[-1], BLOCK):
            block, fault = np.empty(min(BLOCK, ends[-1] - offset), np.uint8), None
            try:
                got = part.folder.read_into(file, offset, block)
                if got < len(block):
                    fault = DamageError(part.folder.place(file), "is cut short")
            except FileNotFoundError:
                got, fault = 0, part.missing(file)
            at = 0
            while done < len(run) and (end := ends[done] - offset) <= got:
                if checksum(block[at:end], running) != expected[done]:
                    damaged(int(run[done]), altered)
                at, done, running = end, done + 1, 0
            if fault:
                for row in run[done:].tolist():
                    damaged(row, fault)
                break
            running = checksum(block[at:], running)
            yield block


def rows_by_part(
    parts: NDArray[np.integer], rows: NDArray[np.integer]
) -> Iterator[tuple[int, Ints]]:
    """Each part's number, with the places in `parts` that name it, in the order of their rows."""
    order = np.lexsort([rows, parts])
    for places in np.split(order, np.flatnonzero(np.diff(parts[order])) + 1) if len(order) else []:
        yield int(parts[places[0]]), places
