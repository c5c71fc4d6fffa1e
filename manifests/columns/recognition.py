"""Which columns of a table give each row's segment. What could mean two things is a ValueError."""

import re
import shlex
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise

from ..formats.records import VALUE
from ..formats.table import Table, column_key
from ..headings import DURATION, END, MOMENT, PAIRS, START, Heading, heading_of, words_of
from ..times import BLANKS, FRAMES, SECONDS, ends_of, is_clock, is_time, time_of
from .options import Columns, place_of
from .segments import Segments, Time

WHOLE = "--whole-files to use no times"
_RATES = {"fps", "framerate", "videofps", "framespersecond"}
_NO_TIMES = re.compile(r".*(?:label|class|id|score|split|fold|width|height|fps|rate)s?")
_EPOCH = 1e9  # a larger timestamp is a date


def choose_segments(
    table: Table, given: Columns, taken: Collection[int], is_annotation: bool
) -> Segments:
    """`taken` are the places of ids and files. An annotation file must give both ends."""
    found = _time_columns(table, taken)
    if given.whole_files:
        return Segments(unused=tuple(found))
    starts, ends, durations = (
        [time for time in found if time.heading.role == role] for role in (START, END, DURATION)
    )

    def stated(column: str | int | None, role: str) -> list[Time]:
        if (place := place_of(table, column)) is None:
            return []
        known = next((time.heading for time in found if time.place == place), None)
        known = known or Heading(role, None, frozenset(words_of(table.columns[place])))
        return [Time(place, known._replace(role=role))]

    starts = stated(given.start_column, START) or starts
    if own := stated(given.end_column, END) + stated(given.duration_column, DURATION):
        ends, durations = own, []
    elif given.duration:
        ends, durations = [], []
    pairs = _pairs(starts, ends, durations)
    if not given.states_times:
        pairs = pairs or [(t, t) for t in found if _is_range(table, t)]
        pairs = [pair for pair in pairs if all(time.heading.is_plain for time in pair)]
    if pairs:
        chosen = _one_of(table, [_with_units(table, given, *pair) for pair in pairs[:8]])
        _check_unit(table, given, chosen)
    elif len(starts) + len(ends) == 1 and not given.duration_column:
        chosen = _with_units(table, given, next(iter(starts), None), next(iter(ends), None))
        if not given.states_times:
            _check_half(table, chosen.times[0], found, taken, is_annotation)
    elif starts or ends or given.duration:
        raise ValueError(_open(table, [*starts, *ends] or found))
    else:
        _check_whole(table, given, found, taken)
        chosen = Segments()
    used = {time.place for time in chosen.times}
    return replace(chosen, unused=tuple(time for time in found if time.place not in used))


def _time_columns(table: Table, taken: Collection[int]) -> list[Time]:
    names = {at: name for at, name in enumerate(table.columns) if name and at not in taken}
    words = {word for name in names.values() for word in words_of(name)}
    roles: dict[str, str] = {}
    for first, last in (pair for pair in PAIRS if words.issuperset(pair)):
        pair = {first: START, last: END}
        headings = [h for name in names.values() if (h := heading_of(name, pair))]
        if {h.word for h in headings if h.says_time or h.unit or first != "min"} >= pair.keys():
            roles = pair | roles
    found = []
    for place, name in names.items():
        heading = heading_of(name, roles)
        values = [value for value in table.values(place) if value.lower() not in BLANKS]
        if not heading or heading.role == MOMENT:
            has_clocks = values and all(is_clock(v) and v.count(":") == 2 for v in values)
            has_pairs = values and all(map(_is_ascending, values))
            if has_clocks or (has_pairs and (name == VALUE or ":" in values[0])):
                heading = heading or Heading(MOMENT, None, frozenset({"time", name}))
            elif not (heading and (has_pairs or heading.says_time or heading.unit)):
                continue
            is_listed = any(value.startswith(("[[", "[{")) for value in values)
            is_timed = any(is_time(v) and not _number(v) > _EPOCH for v in values)
            if not (has_pairs or is_listed or is_timed):
                continue
        elif values and not any(map(is_time, values)):
            # Under a plain `start` or `end`, what is no time is an error in its row.
            is_listed = values[0].startswith("[")
            if not (heading.word in ("start", "end") and (heading.is_plain or is_listed)):
                continue
        found.append(Time(place, heading))
    return found


def _number(text: str) -> float:
    with suppress(ValueError):
        if (value := time_of(text)) is not None:
            return value
    return float("nan")


def _is_ascending(cell: str) -> bool:
    pair = ends_of(cell)
    return pair is not None and _number(pair[0]) < _number(pair[1])


def _is_range(table: Table, time: Time) -> bool:
    return time.heading.role == MOMENT and any(map(_is_ascending, table.values(time.place)))


def _pairs(starts: list[Time], ends: list[Time], durations: list[Time]) -> list[tuple[Time, Time]]:
    """Each start with the end, or else the duration, that is named like it."""
    alike = [(s, e) for s in starts for e in ends if s.heading.rest == e.heading.rest]
    if alike or (len(starts) == len(ends) == 1):
        return alike or [(starts[0], ends[0])]
    return [
        (start, duration)
        for start in starts * (not ends)
        for duration in durations
        if "video" not in duration.heading.rest - start.heading.rest
        and (duration.heading.unit == FRAMES) <= (start.heading.unit == FRAMES)
    ]


def _with_units(table: Table, given: Columns, start: Time | None, end: Time | None) -> Segments:
    times = [time for time in (start, end) if time]
    named = [given.unit or time.heading.unit for time in times]
    units = named[0] or SECONDS, named[-1] or SECONDS
    if units[0] != units[1] and (None in named or FRAMES in named):
        raise ValueError(
            f"{_names(table, times)} seem to be in different units; if they are not, give "
            "--time-unit"
        )
    if given.duration and units[0] == FRAMES:
        raise ValueError("--duration is in seconds, so it cannot follow a start in frames")
    rate = None if given.rate or units[0] != FRAMES else _rate_place(table)
    return Segments(start, end, given.duration, units, given.rate, rate)


def _rate_place(table: Table) -> int | None:
    return next((at for at, name in enumerate(table.columns) if column_key(name) in _RATES), None)


def _one_of(table: Table, choices: list[Segments]) -> Segments:
    """The one in seconds, if the others give the same footage in other units."""

    def clarity(choice: Segments) -> tuple[bool, bool]:
        return choice.times[0].heading.says_time, not choice.in_frames

    best, *others = sorted(choices, key=clarity, reverse=True)
    rate = _rate_place(table)
    if not all(_agree(best, other, row, rate) for other in others for row in table.sample):
        raise ValueError(_open(table, [time for choice in choices for time in choice.times]))
    return best


def _agree(best: Segments, other: Segments, row: Sequence[str], rate: int | None) -> bool:
    try:
        (a, b), (c, d) = (each.read(*(row[t.place] for t in each.times)) for each in (best, other))
    except ValueError:
        return True  # If it is in `best`, the row is refused.
    if not (b and d):
        return bool(b or not d)
    scales = [d / b] if other.in_frames and not best.in_frames else [1]
    if not (other.times[0].heading.says_time or other.in_frames):
        scales += [1000, *([] if rate is None else [_number(row[rate])])]
    return any(
        all(
            abs(theirs - scale * ours) <= (0.1 if scale == 1 else 2 + scale / 10) + theirs / 500
            for ours, theirs in [(a or 0, c or 0), (b, d)]
        )
        for scale in scales
    )


def _check_half(
    table: Table, time: Time, found: list[Time], taken: Collection[int], is_annotation: bool
) -> None:
    """A start alone runs to the file's end, and an end from its start, if nothing says more."""
    is_start = time.heading.role == START
    beside = time.place + (1 if is_start else -1)
    others = [other for other in found if other != time]
    if 0 <= beside < len(table.columns) and beside not in taken:
        is_other = _NO_TIMES.fullmatch(column_key(table.columns[beside]))
        if not is_other and _ascend(table, *sorted([time.place, beside])):
            others.append(Time(beside, time.heading))
    if others or not time.heading.is_plain or time.heading.word not in ("start", "end", "begin"):
        raise ValueError(_open(table, [time, *others]))
    if is_annotation and table.values(time.place):
        name = _option(table, time.place)
        raise ValueError(
            f"{name} has no end. Give --duration SECONDS, --start-column {name} to run to each "
            f"file's end, or {WHOLE}"
            if is_start
            else f"{name} has no start. Give --start-column, --end-column {name} to begin at 0, "
            f"or {WHOLE}"
        )


def _check_whole(table: Table, given: Columns, found: list[Time], taken: Collection[int]) -> None:
    """Rows are whole files only if no column could be a place in them."""
    moments = [
        time
        for time in found
        if time.heading.role == MOMENT
        and any(is_time(value) or ends_of(value) for value in table.values(time.place))
    ]
    if moments:
        raise ValueError(_open(table, moments))
    if not table.has_header:
        filled = {at: v for at in range(len(table.columns)) if (v := table.values(at))}
        others = {at: values for at, values in filled.items() if at not in taken}
        numbers = [at for at, values in others.items() if all(map(is_time, values))]
        pair = next(((a, b) for a, b in pairwise(numbers) if b == a + 1), None)
        if pair and _ascend(table, *pair):
            raise ValueError(
                f"it has no header, and columns {pair[0] + 1} and {pair[1] + 1} look like times. "
                f"Give --start-column {pair[0] + 1} --end-column {pair[1] + 1}, or {WHOLE}"
            )
        is_class = len(numbers) == len(others) == 1 and "".join(others[numbers[0]]).isdecimal()
        if numbers and not is_class and given.id_column is None:
            raise ValueError(
                f"it has no header, and column {numbers[0] + 1} could be a time. Give "
                f"--start-column {numbers[0] + 1} with --duration-column or --duration, or {WHOLE}"
            )
    if given.time_unit:
        raise ValueError("--time-unit is given, but no column is a start; give --start-column")


def _ascend(table: Table, first: int, last: int) -> bool:
    rows = [row for row in table.sample if row[first] and row[last]]
    return 10 * sum(_number(row[first]) < _number(row[last]) for row in rows) > 9 * len(rows)


def _check_unit(table: Table, given: Columns, chosen: Segments) -> None:
    """Whole numbers under a bare `start` and `end` may count frames, beside a frame rate."""
    values = "".join(value for time in chosen.times for value in table.values(time.place))
    rate = _rate_place(table)
    if rate is not None and chosen.is_bare and values.isdecimal() and not given.time_unit:
        raise ValueError(
            f"beside {table.label(rate)}, {_names(table, chosen.times)} could be seconds or "
            "frames. Give --time-unit s or --time-unit frames"
        )


def _names(table: Table, times: Sequence[Time]) -> str:
    *names, last = dict.fromkeys(table.label(time.place) for time in sorted(times[:10]))
    return f"{', '.join(names)} and {last}" if names else last


def _option(table: Table, place: int) -> str:
    return shlex.quote(table.columns[place] or str(place + 1))


def _open(table: Table, times: Sequence[Time]) -> str:
    fault = (
        f"it is open how to make a segment of {_names(table, times)}"
        if times
        else "no column is a start"
    )
    return (
        f"{fault or 'no column is a start'}. Give --start-column with --end-column, "
        f"--duration-column or --duration, or {WHOLE}"
    )
