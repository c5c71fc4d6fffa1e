"""What every kind of manifest is read into: columns, and rows whose cells are all text."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

SAMPLE = 200  # rows by which columns are recognised

Rows = Iterator[tuple[int, Sequence[str]]]


class Table(NamedTuple):
    """`rows(places)` yields each row's number, counted in `unit`s, and its cells at `places`."""

    columns: list[str]  # all empty if there is no header
    sample: list[Sequence[str]]
    rows: Callable[[Sequence[int]], Rows]
    unit: str = "line"

    @property
    def has_header(self) -> bool:
        return any(self.columns)

    def label(self, place: int) -> str:
        return self.columns[place] or f"column {place + 1}"

    def values(self, place: int) -> list[str]:
        return [row[place] for row in self.sample if row[place]]


def column_key(name: str) -> str:
    """`Video ID`, `video_id` and `videoID` are one column."""
    return re.sub(r"[\W_]", "", name).lower()
