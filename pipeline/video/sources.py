"""Opening any source as a `Reader`, and reading a sample of its frames."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ...extractors.runtime.cores import usable_cores
from ...manifests.locations import absolute, is_folder, is_url, open_bytes, reaching
from ..errors import VideoError
from ..stages.frames import FOLDER_FPS, FramesSettings
from .container import Cursor
from .decord_reader import DecordReader
from .images import FolderReader, ImageReader, is_image
from .pyav_reader import PyAVReader
from .reader import Picture, Pixels, Reader, Renumbered, Request, blaming

__all__ = ["Frames", "Picture", "Reader", "Renumbered", "open_video", "read_frames"]

_DOWNLOAD_BLOCK = 1 << 22
_MOST_THREADS = 4  # each holds frames of its own


@dataclass(frozen=True)
class Frames:
    pixels: Pixels  # (T, H, W, 3) RGB, upright, in display proportions
    index: NDArray[np.int64]  # (T,) source frame numbers
    time: NDArray[np.float64]  # (T,) seconds from the file's first frame


def open_video(
    path: str | os.PathLike[str],
    start: float | None = None,
    end: float | None = None,
    decoder: str = "pyav",
    *,
    folder_fps: float = FOLDER_FPS,
    threads: int | None = None,
    beat: Callable[[], object] = lambda: None,
) -> Reader:
    """Open a video, an image or a folder of numbered frames, by path or fsspec URL.

    The reader holds the frames with `start` <= time < `end`, in seconds. `beat` is called for
    every packet or image worked on, so that a watcher can tell slow from hung.
    """
    request = Request(os.fspath(path), start, end, beat)
    with blaming(request.path), ExitStack() as stack:
        name = absolute(request.path)
        if is_folder(name):
            return FolderReader(request, name, folder_fps)
        file = stack.enter_context(_local_file(name, beat))
        threads = min(threads or usable_cores(), _MOST_THREADS)
        reader: Reader
        # A raw Motion JPEG stream begins like a photo.
        if is_image(Cursor(file).read(16)) and not name.lower().endswith((".mjpeg", ".mjpg")):
            reader = ImageReader(request, file)
        elif decoder == "decord":
            reader = DecordReader(request, file, threads)
        else:
            reader = PyAVReader(request, file, threads)
        stack.push(reader.resources.pop_all())
        reader.resources, reader.file = stack.pop_all(), file
        return reader


def read_frames(
    path: str | os.PathLike[str],
    *,
    count: int | None = None,
    fps: float | None = None,
    step: int | None = None,
    pattern: str | None = None,
    start: float | None = None,
    end: float | None = None,
    decoder: str = "pyav",
    folder_fps: float = FOLDER_FPS,
) -> Frames:
    """The frames that `extract` would sample: 32, or by `count`, `fps`, `step` or `pattern`."""
    rule = {"count": count, "fps": fps, "step": step, "pattern": pattern}
    settings = FramesSettings.model_validate(rule | {"decoder": decoder, "folder_fps": folder_fps})
    with open_video(path, start, end, decoder, folder_fps=folder_fps) as reader:
        while True:  # a reader corrects itself a bounded number of times
            with suppress(Renumbered):
                return _read_sample(reader, settings)


def _read_sample(reader: Reader, settings: FramesSettings) -> Frames:
    width, height = reader.size
    with blaming(reader.request.path):
        positions = settings.positions(reader.times)
        needed = len(positions) * height * width * 3
        if needed > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
            raise VideoError(
                f"{len(positions):,} frames need {needed / 1e9:,.0f} GB, more than this machine has"
            )
    index = reader.numbers[positions]
    pixels = np.empty((len(index), height, width, 3), np.uint8)
    rows = defaultdict(list)
    for row, number in enumerate(index.tolist()):
        rows[number].append(row)

    def put(number: int, frame: Pixels) -> None:
        pixels[rows[number]] = frame

    reader.deliver(index, put)
    return Frames(pixels, index, reader.times[positions])


@contextmanager
def _local_file(location: str, beat: Callable[[], object]) -> Iterator[IO[bytes]]:
    """A video is read more than once, so a remote one is fetched, to a file that no kill leaves."""
    if not is_url(location):
        if not Path(location).is_file():  # opening a pipe would block
            raise VideoError("not a regular file")
        with open_bytes(location) as file:
            yield file
        return
    with tempfile.TemporaryFile() as copy:
        with reaching(location), open_bytes(location) as remote:
            while block := remote.read(_DOWNLOAD_BLOCK):
                copy.write(block)
                beat()
        copy.flush()
        yield copy
