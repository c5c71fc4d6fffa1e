"""Times as people write them."""

import math
import re
from contextlib import suppress

BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "nat", "none", "null", "<na>"})

SECONDS, FRAMES = "seconds", "frames"
# Each unit, with the words for it and how many of it make a second.
_UNITS = {
    SECONDS: ("s sec secs second seconds", 1),
    "milliseconds": ("ms msec msecs milli millis millisec millisecs millisecond milliseconds", 1e3),
    "microseconds": ("us µs μs usec micros microsecond microseconds", 1e6),
    "nanoseconds": ("ns nsec nanos nanosecond nanoseconds", 1e9),
    "minutes": ("min mins minute minutes", 1 / 60),
    FRAMES: ("f fr frm fid frame frames", 1),
}
UNIT_OF = {word: unit for unit, (words, _) in _UNITS.items() for word in words.split()}
PER_SECOND = {unit: count for unit, (_, count) in _UNITS.items()}

_NUMBER = r"\d{1,20}(?:[.,]\d{1,20})?"
_CLOCK = re.compile(
    r"(?:0 days )?(?:(\d{1,9}):(?=[0-5]?\d:))?(\d{1,9}):([0-5]?\d(?:[.,]\d{1,20})?)"
)
_SPELLED = re.compile(
    rf"(?:pt)?(?:({_NUMBER}) ?h ?)?(?:({_NUMBER}) ?m(?:in)?(?!s) ?)?"
    rf"(?:({_NUMBER}) ?s(?:ec(?:ond)?s?)? ?)?(?:({_NUMBER}) ?ms)?",
    re.IGNORECASE,
)
_TIME = r"""['"]?(\d[\d:.]*(?:,\d{3}(?= ?--))?(?: ?m?s)?)['"]?"""
_RANGE = re.compile(rf"[\[(]?\s*{_TIME}\s*(?:-->|[-–~,; ]|to)\s*{_TIME}\s*[\])]?")


def time_of(text: str, unit: str = SECONDS) -> float | None:
    """Seconds, or a frame number if that is the `unit`. None if blank; else ValueError.

    A bare number is in `unit`. `1:05`, `00:01:05.5`, `1m5s` and `500 ms` bring their own.
    """
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e18 or "_" in text:
        if text.lower() in BLANKS:
            return None
        if re.fullmatch(r"[1-9]\d{0,2},\d{3}s?", text):
            raise ValueError(
                f"the time {text!r} could be {text.replace(',', '.')} or "
                f"{text.replace(',', '')} {unit}; write one of these"
            )
        if not re.fullmatch(r"\d{1,17},\d{1,20}", text):
            return _with_own_unit(text, unit)
        value = float(text.replace(",", "."))
    if unit == FRAMES and not value.is_integer():
        raise ValueError(f"{text!r} is not a frame number")
    return value if unit in (SECONDS, FRAMES) else round(value / PER_SECOND[unit], 9)


def _with_own_unit(text: str, unit: str) -> float:
    if unit == FRAMES:
        raise ValueError(f"{text[:80]!r} is not a frame number")
    if match := _CLOCK.fullmatch(text) or _SPELLED.fullmatch(text):
        parts = zip(match.groups(), (3600, 60, 1, 1e-3), strict=False)
        if counted := [float(part.replace(",", ".")) * size for part, size in parts if part]:
            return round(sum(counted), 9)
    raise ValueError(f"{text[:80]!r} is not a time; write {unit} from 0, or HH:MM:SS.sss")


def is_time(text: str) -> bool:
    with suppress(ValueError):
        return time_of(text) is not None
    return bool(re.fullmatch(r"-?\d[\d.,:]*", text))  # meant as one, such as `1,500` or a timecode


def is_clock(text: str) -> bool:
    return _CLOCK.fullmatch(text) is not None


def ends_of(text: str) -> tuple[str, str] | None:
    """The two times of `[5, 10]`, `5-10` or `0:05 to 0:10`."""
    match = _RANGE.fullmatch(text) if len(text) < 200 else None
    is_decimal = re.fullmatch(r"\d+,\d+", text)
    return (match[1], match[2]) if match and not is_decimal else None


def exact_rate(rate: float) -> float:
    """29.97 stands for 30000/1001. The difference would be a frame's within ten minutes."""
    whole = round(rate * 1.001)
    return whole / 1.001 if abs(rate * 1.001 - whole) < 0.005 and rate != whole > 20 else rate


def misfit(start: float | None, end: float | None, length: float) -> str | None:
    """Why a segment is not one of a file that lasts `length` seconds, if it is not.

    An end may lie a little past the file's: annotators round, and copies differ by some frames.
    """
    if (start or 0) <= length + 1e-3 and (end or 0) <= length + max(2, length / 10):
        return None
    until = "the end" if end is None else f"{end:.10g} s"
    return f"the segment from {start or 0:.10g} s to {until} does not fit a video of {length:.6g} s"
