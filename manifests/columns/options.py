"""What a user may state about a manifest's columns."""

import math
import re
from dataclasses import dataclass

from ..errors import ManifestError
from ..formats.table import Table, column_key
from ..times import FRAMES, UNIT_OF

Column = str | int | None  # a header, or a position from 1


@dataclass(frozen=True)
class Columns:
    """The options of the same names."""

    id_column: Column = None
    start_column: Column = None
    end_column: Column = None
    duration_column: Column = None
    duration: float | None = None  # seconds, of every segment
    time_unit: str | None = None
    whole_files: bool = False

    def __post_init__(self) -> None:
        ends = [self.end_column, self.duration_column, self.duration]
        if sum(end is not None for end in ends) > 1:
            raise ManifestError("give one of --end-column, --duration-column and --duration")
        if self.whole_files and (self.states_times or self.time_unit):
            raise ManifestError("--whole-files uses no times, so it goes with no option for them")
        if self.duration is not None and not 0 < self.duration < math.inf:
            raise ManifestError(f"--duration is {self.duration}, not a number of seconds above 0")
        if self.time_unit is not None and not self.unit:
            raise ManifestError(
                f"--time-unit is s, ms, us, ns, min, frames, or frames at a rate such as 30fps; "
                f"not {self.time_unit!r}"
            )

    @property
    def states_times(self) -> bool:
        return self.duration is not None or any(name is not None for name in self._named[1:])

    @property
    def rate(self) -> float | None:
        match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?fps", (self.time_unit or "").lower())
        return (float(match[1]) or None) if match else None

    @property
    def unit(self) -> str | None:
        return FRAMES if self.rate else UNIT_OF.get((self.time_unit or "").lower())

    @property
    def _named(self) -> list[Column]:
        return [self.id_column, self.start_column, self.end_column, self.duration_column]

    @property
    def keys(self) -> set[str]:
        """Of the headers that are named."""
        return {column_key(str(n)) for n in self._named if n and not str(n).isdecimal()} - {""}

    @property
    def width(self) -> int:
        """The last position that is named."""
        return max([1, *(int(n) for n in self._named if n and str(n).isdecimal())])


def place_of(table: Table, column: Column) -> int | None:
    """Where the column that an option names is. ValueError if it is not there, or is twice."""
    if column is None:
        return None
    name = str(column)
    if name.isdecimal() and name not in table.columns:
        if not 1 <= int(name) <= len(table.columns):
            raise ValueError(f"there is no column {name}; they go from 1 to {len(table.columns)}")
        return int(name) - 1
    places = [at for at, each in enumerate(table.columns) if each == name] or [
        at for at, each in enumerate(table.columns) if each and column_key(each) == column_key(name)
    ]
    if not places:
        raise ValueError(f"there is no column {name!r}; {listing(table)}")
    if len(places) > 1:
        raise ValueError(f"two columns are called {name}; give the position of one, from 1")
    return places[0]


def listing(table: Table) -> str:
    if not table.has_header:
        return "it has no header that is known, so give positions, from 1"
    names = [name for name in table.columns if name]
    return f"its columns are {', '.join(names[:40])}{', ...' * (len(names) > 40)}"
