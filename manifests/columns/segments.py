"""Reading each row's segment, once it is known which columns give it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ..formats.table import Table
from ..headings import DURATION, END, Heading
from ..times import BLANKS, FRAMES, SECONDS, ends_of, time_of


class Time(NamedTuple):
    place: int
    heading: Heading


@dataclass(frozen=True)
class Segments:
    """How to read a row's segment. With no `start` and no `end`, rows are whole files."""

    start: Time | None = None
    end: Time | None = None  # or a duration; the same as `start` if one cell holds both
    duration: float | None = None
    units: tuple[str, str] = (SECONDS, SECONDS)
    rate: float | None = None  # of frames, if it is stated...
    rate_place: int | None = None  # ...or in a column
    unused: tuple[Time, ...] = ()  # other columns that look like times

    @property
    def times(self) -> list[Time]:
        return [time for time in (self.start, self.end) if time]

    @property
    def in_frames(self) -> bool:
        return self.units[0] == FRAMES

    @property
    def is_bare(self) -> bool:
        """Whether the columns are called no more than `start` and `end`, or the like."""
        return not any(time.heading.says_time or time.heading.unit for time in self.times)

    @cached_property
    def _is_usual(self) -> bool:
        """A start and an end in seconds, which a million rows are quickly read as."""
        return self.units == (SECONDS, SECONDS) and bool(self.end and self.end.heading.role == END)

    def read(self, first: str, last: str) -> tuple[float | None, float | None]:
        """Seconds or frame numbers, from the cells of `start` and `end`."""
        if self._is_usual and "_" not in first + last:
            try:
                if 0 <= (lower := float(first)) < (upper := float(last)) < 1e18:
                    return lower, upper
            except ValueError:
                pass
        if self.start and self.end and self.start.place == self.end.place:
            if not (pair := ends_of(first)) and first.lower() not in BLANKS:
                raise ValueError(f"{first[:80]!r} is not a start and an end")
            first, last = pair or ("", "")
        start = time_of(first, self.units[0]) if first else None
        end = time_of(last, self.units[1]) if last and last not in ("-1", "-1.0") else None
        if self.duration and start is not None:
            return start, round(start + self.duration, 9)
        if end is not None and self.end:
            if self.end.heading.role == DURATION:
                if not end:
                    raise ValueError("the duration is 0")
                return start, round((start or 0) + end, 9)
            end += self.in_frames and self.end.heading.word == "last"
            if end <= (start or 0):
                raise ValueError(f"the end, {last}, is not after the start, {first or 0}")
        return start, end

    def describe(self, table: Table) -> str:
        start, end = (table.label(time.place) if time else None for time in (self.start, self.end))
        if self.duration or (self.end and self.end.heading.role == DURATION):
            until = f"for {end or f'{self.duration:g} s'}"
        else:
            until = f"to {end or 'the end'}"
        unit = " and ".join(dict.fromkeys(self.units))
        if self.in_frames:
            rate = self.rate or (self.rate_place is not None and table.label(self.rate_place))
            unit = f"frames from 0, {f'{rate} a second' if rate else 'as each file numbers them'}"
        span = f"in {start}" if start == end else f"from {start or 'the start'} {until}"
        return f"segments {span}, in {unit}"
