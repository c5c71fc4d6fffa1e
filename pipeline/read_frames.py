"""`vidgraph.read_frames`: the very pixels that the stages see, of a file or of a stored video."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..manifests.contents import content_of
from ..manifests.entry import Entry
from ..manifests.errors import ManifestError
from ..manifests.etags import etags
from ..manifests.matching import Library
from ..store.reader import Record
from .errors import VideoError
from .stages.frames import FramesSettings
from .video.reader import Pixels, Reader, Renumbered, blaming
from .video.sources import open_video
from .video.timeline import FOLDER_FPS, TOLERANCE, Numbers


@dataclass(frozen=True)
class Frames:
    pixels: Pixels  # (T, H, W, 3) RGB, upright, in display proportions
    index: NDArray[np.int64]  # (T,) source frame numbers
    time: NDArray[np.float64]  # (T,) seconds from the file's first frame


def read_frames(
    video: str | os.PathLike[str] | Record,
    *,
    index: ArrayLike | None = None,
    count: int | None = None,
    fps: float | None = None,
    step: int | None = None,
    pattern: str | None = None,
    start: float | None = None,
    end: float | None = None,
    decoder: str | None = None,
    folder_fps: float | None = None,
) -> Frames:
    """The frames with the numbers `index`, or those that `count`, `fps`, `step` or `pattern` takes.

    With none of these, a path gives 32 frames and a stored video those of its `frames/index`.
    `start` and `end` are seconds from the file's first frame, also within a stored segment.
    """
    rule = {"count": count, "fps": fps, "step": step, "pattern": pattern, "index": index}
    given = [name for name, value in rule.items() if value is not None]
    if rule.pop("index") is not None and len(given) > 1:
        raise ValueError(f"set only one of {' and '.join(given)}")
    decoding = {
        k: v for k, v in [("decoder", decoder), ("folder_fps", folder_fps)] if v is not None
    }
    settings = FramesSettings.model_validate(rule | decoding)
    numbers = None if index is None else _frame_numbers(index)
    opened: AbstractContextManager[Reader]
    if isinstance(video, Record):
        if decoding:
            raise ValueError(f"a stored video is read with its store's {' and '.join(decoding)}")
        opened = open_stored(video)
        if not given:
            numbers = video["frames/index"][_within(video["frames/time"], start, end)]
    else:
        opened = open_video(video, start, end, settings.decoder, folder_fps=settings.folder_fps)
    with opened as reader:
        while True:  # a reader corrects itself a bounded number of times
            with suppress(Renumbered):
                with blaming(reader.request.path):
                    chosen = _choose(reader, _within(reader.times, start, end), settings, numbers)
                return _read(reader, chosen)


def _frame_numbers(index: ArrayLike) -> Numbers:
    numbers = np.atleast_1d(np.asarray(index))
    if numbers.ndim > 1 or (numbers.size and numbers.dtype.kind not in "iu"):
        raise ValueError(f"index is a list of frame numbers, not {numbers.dtype} {numbers.shape}")
    return numbers.astype(np.int64)


def _within(
    times: NDArray[np.float64], start: float | None, end: float | None
) -> NDArray[np.bool_]:
    until = np.inf if end is None else end
    return (times >= (start or 0) - TOLERANCE) & (times < until - TOLERANCE)


def _choose(
    reader: Reader, within: NDArray[np.bool_], settings: FramesSettings, numbers: Numbers | None
) -> Numbers:
    allowed, (width, height) = reader.numbers[within], reader.size
    if not len(allowed):
        first, last = reader.times[[0, -1]]
        raise VideoError(f"no frame lies in that time; they run from {first:g} s to {last:g} s")
    if numbers is None:
        numbers = allowed[settings.positions(reader.times[within], reader.is_still)]
    if len(outside := numbers[(numbers < allowed[0]) | (numbers > allowed[-1])]):
        raise VideoError(f"there is no frame {outside[0]} among {allowed[0]} to {allowed[-1]}")
    needed = len(numbers) * height * width * 3
    if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise VideoError(
            f"{len(numbers):,} frames need {needed / 1e9:,.0f} GB, more than this machine has"
        )
    return numbers


def _read(reader: Reader, index: Numbers) -> Frames:
    pixels = np.empty((len(index), *reader.size[::-1], 3), np.uint8)
    rows = defaultdict(list)
    for row, number in enumerate(index.tolist()):
        rows[number].append(row)

    def put(number: int, frame: Pixels) -> None:
        pixels[rows[number]] = frame

    if len(index):
        reader.deliver(index, put)
    return Frames(pixels, index, reader.timeline.time_of(index))


def stored_frames(
    record: Record, numbers: Sequence[int], library: Library | None = None
) -> Iterator[tuple[int, float, Pixels]]:
    """Those of `numbers` that a stored video has, one at a time with their times, ascending.

    If one comes again, the later is right.
    """
    with open_stored(record, library) as reader:
        while True:
            with suppress(Renumbered):
                first, last = reader.numbers[[0, -1]]
                for number, pixels in reader.frames(n for n in numbers if first <= n <= last):
                    yield number, float(reader.times[number - first]), pixels
                return


@contextmanager
def open_stored(record: Record, library: Library | None = None) -> Iterator[Reader]:
    """A stored video's segment, decoded as it was then. `VideoError` if that footage is gone.

    A source that has moved is looked for in `library`.
    """
    if "frames/size" not in record:
        raise VideoError(f"video {record.id!r} has no stage `frames`: extract again")
    source, path = record.source, _locate(record, library)
    settings = record.store.stages["frames"].settings
    decoder = "decord" if source.decoder == "decord" else "pyav"
    if decoder == "decord" and not find_spec("decord"):
        raise VideoError(f"video {record.id!r} was read by decord: pip install 'vidgraph[decord]'")
    size, sampled = tuple(record["frames/size"].tolist()), record["frames/index"]
    fps = settings.get("folder_fps", FOLDER_FPS)
    with open_video(path, source.start, source.end, decoder, folder_fps=fps) as reader:

        def agrees() -> bool:
            numbers = reader.numbers
            return len(numbers) == source.frames and bool(np.isin(sampled, numbers).all())

        while reader.size == size and not agrees():
            with suppress(Renumbered):  # Only decoding corrects a wrong index, as it did then.
                for _ in reader.walk():
                    pass
                break
        if reader.size != size or not agrees():
            raise VideoError(f"{path}: its size or length is not that of video {record.id!r}")
        yield reader


def _locate(record: Record, library: Library | None) -> str:
    """The stored path, or a file of that name in the library, if it is the record's footage."""
    source, known = record.source, record.fingerprint
    stat = etags([Entry(record.id, *source[:4])])[0]
    if not isinstance(stat, str) and stat.etag == known.etag:
        return source.path
    try:
        if content_of(source.path) == known.content:
            return source.path
        cause = (
            f"{source.path}: it has changed since it was extracted"
            if known.content
            else f"{source.path}: its time or size has changed, and the store has no hash of it"
        )
    except ManifestError as error:
        cause = str(error)
    with suppress(ValueError):
        # Format 1 kept no hashes. There a copy is told only by its size and length.
        found = library.find(source.path) if library else None
        if found and (not known.content or content_of(found) == known.content):
            return found
    raise VideoError(
        f"{cause}. If the footage of {record.id!r} lies elsewhere now, `vidgraph extract` it from"
        " there into the store, which then notes the new place."
    )
