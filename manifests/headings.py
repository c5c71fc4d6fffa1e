"""What a column's name says about time: which end of a segment, in which unit, and of what."""

import re
from typing import NamedTuple

from .times import FRAMES, UNIT_OF

START, END, DURATION, MOMENT = "start", "end", "duration", "moment"

_ROLES = {
    **dict.fromkeys(("start", "starts", "starting", "begin", "begins", "beginning", "beg"), START),
    **dict.fromkeys(("end", "ends", "ending", "stop", "stops", "finish"), END),
    **dict.fromkeys(("duration", "dur", "length", "len"), DURATION),
    **dict.fromkeys(("onset", "anfang", "beginn", "debut", "inicio", "inizio"), START),
    **dict.fromkeys(("ende", "fin"), END),
}
# Common words, which are about time only beside no other word than those that follow.
_WEAK_ROLES = {
    **dict.fromkeys(("from", "since", "offset", "seek", "ss", "inpoint"), START),
    **dict.fromkeys(("to", "until", "till", "outpoint"), END),
}
# These are a start and an end only if a table has both.
PAIRS = (
    ("onset", "offset"), ("first", "last"), ("in", "out"), ("s", "e"), ("st", "ed"), ("st", "et"),
    ("st", "en"), ("ts", "te"), ("t0", "t1"), ("t1", "t2"), ("tmin", "tmax"), ("min", "max"),
    ("time1", "time2"), ("frame1", "frame2"), ("sf", "ef"),
)  # fmt: skip
_TIME = {"time", "times", "timestamp", "timestamps", "timecode", "ts", "tc"}
_RANGES = {"segment", "span", "interval", "window", "range", "moment", "trim", "clip"}
_FILLERS = {"t", "at", "in", "of", "the", "point", "offset", "stamp", "code", "hh", "mm", "ss"}
_OF_FRAMES = {"idx", "index", "id", "no", "num", "number", "n", "count", "nb"}
_OF_SEGMENTS = {*_RANGES, "seg", "video", "vid", "action", "event", "scene", "shot", "cut", "gt"}
_OF_OTHERS = {
    *("date", "datetime", "day", "year", "x", "y", "line", "char", "token", "lat", "lon"),
    *("created", "updated", "modified", "upload", "uploaded", "published", "focal", "size"),
}
_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-zµμ]+\d*|\d+|[^\W\d_]+")
_GLUED = re.compile(
    rf"({'|'.join(_OF_SEGMENTS)})?(t|time|frame)?(start|begin|end|stop|duration)"
    rf"(time|timestamp|frame)?({'|'.join(UNIT_OF)})?"
)


class Heading(NamedTuple):
    role: str  # a MOMENT is a time with no word of its part, or a start and an end in one cell
    unit: str | None
    rest: frozenset[str]  # the other words, which its partner shares
    word: str = ""  # that gave its role

    @property
    def is_plain(self) -> bool:
        """Whether it can only be about the row's segment, as `answer_start` cannot."""
        return self.rest <= {*_TIME, *_OF_SEGMENTS, *UNIT_OF}

    @property
    def says_time(self) -> bool:
        return bool(self.rest & _TIME) or self.unit not in (None, FRAMES)


def words_of(name: str) -> list[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    parts = ((m.groups() if (m := _GLUED.fullmatch(word)) else [word]) for word in words)
    return [part for each in parts for part in each if part]


def heading_of(name: str, roles: dict[str, str] | None = None) -> Heading | None:
    """None if the name is not a time's. `roles` are those of a pair that the table has."""
    words = words_of(name)
    if _OF_OTHERS.intersection(words):
        return None
    for meanings in roles or {}, _ROLES, _WEAK_ROLES:
        if word := next((word for word in words if word in meanings), None):
            rest = list(words)
            rest.remove(word)
            heading = _heading(meanings[word], rest, word)
            if meanings is _ROLES or heading.is_plain:
                return heading
    moment = _heading(MOMENT, words)
    if moment.unit == FRAMES:  # `frames` and `frame_count` count them
        counts = moment.is_plain and {"frames", "count", "num"}.intersection(words)
        return moment._replace(role=DURATION) if counts else None
    is_range = _RANGES.intersection(words) and not _OF_FRAMES.intersection(words)
    return moment if moment.rest & _TIME or is_range or words in (["sec"], ["seconds"]) else None


def _heading(role: str, words: list[str], word: str = "") -> Heading:
    unit = next((UNIT_OF[each] for each in reversed(words) if each in UNIT_OF), None)
    unit = FRAMES if word in ("frame1", "frame2", "sf", "ef") else unit
    rest = set(words) - _FILLERS - (_OF_FRAMES if unit == FRAMES else set())
    return Heading(role, unit, frozenset(rest), word)
