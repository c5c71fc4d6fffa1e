"""Reading many rows of a part in order, in bounded memory, checking each."""

from collections.abc import Callable, Iterator

import numpy as np

from ..errors import DamageError
from .encoding import checksum
from .files import BLOCK, Bytes
from .parts import Ints, Part


def stream(
    part: Part, name: str, rows: Ints, damaged: Callable[[int, DamageError], None]
) -> Iterator[Bytes]:
    """The bytes of an array's `rows` (sorted), in blocks. Calls `damaged` for each bad row."""
    file = f"{part.path}/{name}/{part.arrays[name].shard}"
    altered = DamageError(part.folder.place(file), "is altered: its checksum differs")
    checksums, starts, stops = part.extents(name)[2:]
    for run in np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1) if len(rows) else []:
        ends, expected = stops[run].tolist(), checksums[run].tolist()
        done, running = 0, 0  # rows checked, and the checksum so far of the next
        for offset in range(int(starts[run[0]]), ends[-1], BLOCK):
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
