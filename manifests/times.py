"""Times as people write them."""

import math
import re

BLANKS = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:[.,]\d+)?)")


def seconds(text: str) -> float | None:
    """Read `65`, `65.5`, `65,5`, `65 s`, `1:05` or `00:01:05.5`; None if blank; else ValueError."""
    if text.lower() in BLANKS:
        return None
    if ":" in text and (clock := _CLOCK.fullmatch(text)):
        whole = int(clock[1] or 0) * 3600 + int(clock[2]) * 60
        return round(whole + float(clock[3].replace(",", ".")), 9)
    if "," in text and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(
            f"the time {text!r} could be {text.replace(',', '.')} or {text.replace(',', '')} "
            "seconds; write one of these"
        )
    try:
        value = float(text.replace(",", ".").removesuffix("s"))
    except ValueError:
        value = math.nan
    if not 0 <= value < math.inf:
        raise ValueError(f"{text!r} is not a time; write seconds from 0, or HH:MM:SS")
    return value
