"""Holding a manifest's times against the lengths of its files."""

# ruff: noqa: PTH113

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from heapq import nlargest
from itertools import islice

from .entry import Entry
from .locations import is_url, map_files, open_bytes
from .times import misfit

# The seconds of each frame of a file or folder, as the decoder gives them; or why there are none.
FrameTimes = Callable[[str], Sequence[float] | str]

_PROBES = 64  # Opening every file of a large corpus takes minutes.
_SLACK = 2  # Seconds: cuts land on keyframes, and indexes round their times.


class Fit(Enum):
    """What a file's length says that it is."""

    UPLOAD = auto()
    CUT = auto()
    EITHER = auto()
    NEITHER = auto()


class Lengths(dict[str, float | None]):
    """The seconds of each file, looked up on first use. None if it cannot be read."""

    def __init__(self, frame_times: FrameTimes) -> None:
        self._frame_times = frame_times

    def __missing__(self, path: str) -> float | None:
        length = _stated_length(path)
        if not (length or is_url(path)) and os.path.exists(path):  # noqa: PTH110
            times = self._frame_times(path)
            length = (
                None if isinstance(times, str) or len(times) < 2 else time_at(times, len(times))
            )
        self[path] = length
        return length

    def sample(self, entries: Sequence[Entry]) -> list[tuple[Entry, float]]:
        """Some entries from all over the list whose files can be read, each with its length."""
        stride = max(1, len(entries) // _PROBES)
        spread = (entry for first in range(stride) for entry in entries[first::stride])
        known = ((e, length) for e in islice(spread, 1024) if (length := self[e.path]))
        return list(islice(known, _PROBES))


def _stated_length(path: str) -> float | None:
    if not (is_url(path) or os.path.isfile(path)):
        return None
    import av

    only_this_file = {"protocol_whitelist": "none"}  # a playlist must not open what it names
    with (
        suppress(OSError, ValueError, av.FFmpegError),
        open_bytes(path) as file,
        av.open(file, "r", options=only_this_file) as container,
    ):
        length = (container.duration or 0) / av.time_base
        return length if length > 0.1 else None  # a still has no length
    return None


def time_at(times: Sequence[float], frame: float) -> float:
    """When a frame begins. Past the last, frames go on at the same rate."""
    last = len(times) - 1
    if frame <= last:
        return float(times[int(frame)])
    return round(float(times[last] + (frame - last) * (times[last] / last if last else 1)), 9)


def from_frames(entries: list[Entry], frame_times: FrameTimes) -> Iterator[Entry | tuple[str, str]]:
    """Entries whose segments are frame numbers, in seconds; or an id, and why it has no times."""
    segments: dict[str, list[Entry]] = {}
    for entry in entries:
        segments.setdefault(entry.path, []).append(entry)

    def convert(path: str) -> list[Entry | tuple[str, str]]:
        times = frame_times(path) if any(e.start or e.end for e in segments[path]) else [0.0]
        if isinstance(times, str):
            return [(entry.id, times) for entry in segments[path]]
        return [
            e._replace(
                start=e.start and time_at(times, e.start), end=e.end and time_at(times, e.end)
            )
            for e in segments[path]
        ]

    return (each for found in map_files(convert, list(segments)) for each in found)


def _fit(entry: Entry, length: float) -> Fit:
    assert entry.end is not None
    longer = length - (entry.end - (entry.start or 0))
    if length < entry.end - _SLACK and -_SLACK <= longer <= 2 * _SLACK:
        return Fit.CUT
    if misfit(entry.start, entry.end, length):
        return Fit.NEITHER
    return Fit.UPLOAD if longer > _SLACK else Fit.EITHER


def without_upload_times(entries: list[Entry], lengths: Lengths) -> list[Entry]:
    """Kinetics and its like give a clip's place in an upload, but the file is often cut already.

    Such a file is used whole. All files are opened only if a sample has both kinds.
    """
    uses = Counter(entry.path for entry in entries)  # a file with two segments is no cut
    doubtful = [entry for entry in entries if entry.end is not None and uses[entry.path] == 1]
    fits = Counter(_fit(*pair) for pair in lengths.sample(doubtful))
    has_cuts = 2 * fits[Fit.CUT] > fits[Fit.NEITHER]  # one in many fits by chance
    has_uploads = fits[Fit.UPLOAD] > 0
    if has_uploads and not has_cuts:
        return entries
    if has_uploads:
        map_files(lengths.__getitem__, [entry.path for entry in doubtful])

    def is_cut(entry: Entry) -> bool:
        if entry.end is None or uses[entry.path] > 1:
            return False
        if (has_cuts and not has_uploads) or not (length := lengths.get(entry.path)):
            return has_cuts or not fits
        match _fit(entry, length):
            case Fit.EITHER:  # it is, if the segment overruns it or is all of it
                return entry.end > length + (0.1 if entry.start else -0.1)
            case Fit.NEITHER:  # the upload may have ended before the clip did
                return has_cuts and length < entry.end - (entry.start or 0)
            case fit:
                return has_cuts and fit is Fit.CUT

    return [e._replace(start=None, end=None) if is_cut(e) else e for e in entries]


def misfits(entries: list[Entry], lengths: Lengths, unit_is_open: bool) -> str | None:
    """What is wrong, if so many segments lie outside their files that the times must be misread.

    A few are those rows' own faults. Remote files are left to the decoder, which fetches them once.
    """
    local = [entry for entry in entries if (entry.end or entry.start) and entry.path[0] == "/"]
    latest = nlargest(8, local, key=lambda entry: entry.end or entry.start or 0)
    sample = dict([*lengths.sample(latest), *lengths.sample(local)])
    faults = [f"{e.path}: {why}" for e, n in sample.items() if (why := misfit(e.start, e.end, n))]
    if len(faults) == 1 and not any(entry.end for entry in sample):
        return None  # one late start says nothing of the unit
    if 2 * len(faults) <= len(sample) and not (
        unit_is_open and len(faults) >= max(2, len(sample) / 5)
    ):
        return None
    others = f"; nor do {len(faults) - 1} more of the {len(sample)} that were tried"
    return faults[0] + others * (len(faults) > 1)
