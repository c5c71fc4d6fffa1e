"""What a search keeps in memory of one stage: a summary of each of its parts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..format.parts import Ints, Part
from ..format.snapshot import Chosen, Snapshot, rows_by_part

BLOCK_BYTES = 16 << 20


class Index[Summary]:
    """Parts never change, so a store that has grown costs only the reading of its new ones."""

    def __init__(self) -> None:
        self._chosen: Chosen | None = None
        self._summaries: dict[str, Summary] = {}
        self._parts: list[tuple[Summary, Ints]] = []

    def summarise(self, part: Part) -> Summary:
        raise NotImplementedError

    def parts(self, snapshot: Snapshot, stage: str) -> list[tuple[Summary, Ints]]:
        """Each part's summary, with the video of each of its rows: -1 if the row does not count."""
        if (chosen := snapshot.chosen(stage)) is not self._chosen:
            numbers = np.where(chosen.readable, chosen.part, -1)
            used = [(chosen.parts[n], v) for n, v in rows_by_part(numbers, chosen.row) if n >= 0]
            known = self._summaries
            self._summaries = {p.name: known[p.name] for p, _ in used if p.name in known}
            self._chosen, self._parts = None, []
            for part, videos in used:
                if part.name not in self._summaries:
                    self._summaries[part.name] = self.summarise(part)
                of_row = np.full(part.rows, -1)
                of_row[chosen.row[videos]] = videos
                self._parts.append((self._summaries[part.name], of_row))
            self._chosen = chosen
        return self._parts


def blocks_of(part: Part, name: str) -> Iterator[tuple[NDArray[Any], Ints]]:
    """A part's array, a few whole rows at a time, each block with its rows' lengths."""
    starts, stops, _, _, ends = part.extents(name)
    cuts = np.flatnonzero(np.diff(ends // BLOCK_BYTES)) + 1
    for first, stop in zip([0, *cuts], [*cuts, part.rows], strict=True):
        yield part.read_rows(name, first, stop), stops[first:stop] - starts[first:stop]
