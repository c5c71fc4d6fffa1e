"""Opening any source as a `Reader`."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ...extractors.runtime.cores import usable_cores
from ...manifests.locations import absolute, is_folder, is_url, open_bytes, reaching
from ..errors import VideoError
from .container import Cursor
from .decord_reader import DecordReader
from .images import FolderReader, ImageReader, is_image
from .pyav_reader import PyAVReader
from .reader import Picture, Reader, Renumbered, Request, blaming
from .timeline import FOLDER_FPS

__all__ = ["Picture", "Reader", "Renumbered", "open_video"]

_DOWNLOAD_BLOCK = 1 << 22
_MOST_THREADS = 4  # each holds frames of its own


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
