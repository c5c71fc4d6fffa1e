"""What every kind of source offers: numbered, timed, upright frames."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple, Protocol, Self

import av
import numpy as np
from numpy.typing import NDArray

from ...manifests.errors import ManifestError
from ..errors import VideoError
from .limits import check_length
from .timeline import TOLERANCE, Timeline

Pixels = NDArray[np.uint8]


class Renumbered(Exception):
    """Decoding proved the index wrong. The reader has corrected itself: sample and read again."""


class Picture(Protocol):
    """A decoded frame that is converted only when asked."""

    @property
    def number(self) -> int: ...

    def rgb(self) -> Pixels:
        """Contiguous (H, W, 3), upright, at the reader's size."""

    def thumbnail(self, width: int, height: int) -> Pixels:
        """(height, width, 3), upright and averaged by area."""


class Request(NamedTuple):
    """The arguments of `open_video` that all readers need."""

    path: str
    start: float | None
    end: float | None
    beat: Callable[[], object]


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Make whatever goes wrong with a source a `VideoError` that starts with its path."""
    try:
        yield
    except ManifestError as error:  # it already names the file, which may be one of a folder
        raise VideoError(str(error)) from error
    except (VideoError, OSError, av.FFmpegError) as error:
        raise VideoError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


class Reader:
    """The frames of a video or of its segment. Numbers and times count from the file's start."""

    decoder: str
    size: tuple[int, int]  # displayed width and height
    numbers: NDArray[np.int64]  # (n,) consecutive
    times: NDArray[np.float64]  # (n,) seconds
    total: int  # frames of the whole file
    length: float  # its seconds, up to the last frame
    file: IO[bytes] | None = None  # on this machine; a folder of frames has none
    is_still = False

    def __init__(self, request: Request) -> None:
        self.request = request
        self.resources = ExitStack()

    @property
    def timeline(self) -> Timeline:
        return Timeline(
            self.size, self.numbers, self.times, self.decoder, self.is_still, self.total
        )

    def frames(self, numbers: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
        """Each of `numbers` once, ascending, with its (H, W, 3) RGB pixels.

        Read to the end: `Renumbered` may come after the last frame.
        """
        wanted = np.unique(np.fromiter(numbers, np.int64))
        if not len(wanted):
            return
        if wanted[0] < self.numbers[0] or wanted[-1] > self.numbers[-1]:
            raise IndexError(f"frames run from {self.numbers[0]} to {self.numbers[-1]}")
        with blaming(self.request.path):
            for picture in self._pictures(wanted):
                yield picture.number, picture.rgb()

    def deliver(self, numbers: NDArray[np.int64], put: Callable[[int, Pixels], object]) -> None:
        """`put` what `frames` gives, in any order, from any thread, and perhaps more than once."""
        for number, pixels in self.frames(numbers):
            put(number, pixels)

    def walk(self) -> Iterator[Picture]:
        """Every frame. Read to the end, as with `frames`."""
        with blaming(self.request.path):
            yield from self._pictures(self.numbers)

    def sound(
        self, rate: int, between: tuple[float, float] | None = None, stereo: bool = False
    ) -> Iterator[NDArray[np.float32]]:
        """The sound of the segment, or `between` two times, in blocks. Images have none.

        Blocks are (n,), or with `stereo` (n, 2) if the file has more than one channel.
        """
        return iter(())

    def _pictures(self, wanted: NDArray[np.int64]) -> Generator[Picture, None, None]:
        raise NotImplementedError

    def _set_times(self, times: NDArray[np.float64]) -> None:
        """Given the times of the whole file's frames, keep those with start <= time < end."""
        check_length(len(times), times[-1])
        _, start, end, _ = self.request
        bounds = np.array([start or 0, np.inf if end is None else end])
        first, stop = np.searchsorted(times, bounds - TOLERANCE)
        if first >= stop:
            until = "the end" if end is None else f"{end:g} s"
            raise VideoError(
                f"the segment from {start or 0:g} s to {until} holds no frame;"
                f" the last frame is at {times[-1]:g} s"
            )
        self.numbers = np.arange(first, stop, dtype=np.int64)
        self.times = times[first:stop]
        self.total, self.length = len(times), float(times[-1])

    def close(self) -> None:
        self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
