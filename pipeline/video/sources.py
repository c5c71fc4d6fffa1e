"""Opening any source as a `Reader`."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from ...extractors.runtime.cores import usable_cores
from ...manifests.locations import absolute, is_folder, is_url, is_web, open_bytes, suffix_of
from ...names import IMAGE_SUFFIXES
from ..errors import VideoError
from .container import Cursor
from .decord_reader import DecordReader
from .downloads import download
from .images import FolderReader, ImageReader, is_image
from .pyav_reader import PyAVReader
from .reader import Picture, Reader, Renumbered, Request, blaming
from .timeline import FOLDER_FPS

__all__ = ["Picture", "Reader", "Renumbered", "open_video"]

_NEXT_JPEG = re.compile(rb"\xff\xd9[\0\r\n]*\xff\xd8\xff")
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
    copy: int | None = None,
) -> Reader:
    """Open a video, an image or a folder of numbered frames, by path or fsspec URL.

    The reader holds the frames with `start` <= time < `end`, in seconds. `beat` is called for
    every packet or image worked on, so that a watcher can tell slow from hung. `copy` is the
    descriptor of a temporary file in which readers of one URL share its download.
    """
    request = Request(os.fspath(path), start, end, beat)
    with blaming(request.path), ExitStack() as stack:
        name = absolute(request.path)
        if not is_web(name) and is_folder(name):
            return FolderReader(request, name, folder_fps)
        file = stack.enter_context(_local_file(name, copy, beat))
        threads = min(threads or usable_cores(), _MOST_THREADS)
        reader: Reader
        if is_image(Cursor(file).read(16)) and not _is_motion_jpeg(file, suffix_of(name)):
            reader = ImageReader(request, file)
        elif decoder == "decord":
            reader = DecordReader(request, file, threads)
        else:
            reader = PyAVReader(request, file, threads)
        stack.push(reader.resources.pop_all())
        reader.resources, reader.file = stack.pop_all(), file
        return reader


@contextmanager
def _local_file(location: str, copy: int | None, beat: Callable[[], object]) -> Iterator[IO[bytes]]:
    with ExitStack() as stack:
        if is_url(location):
            copy = stack.enter_context(tempfile.TemporaryFile()).fileno() if copy is None else copy
            download(location, copy, beat)
            location = f"/dev/fd/{copy}"  # opened anew, for a read position of its own
        elif not Path(location).is_file():  # opening a pipe would block
            raise VideoError("not a regular file")
        yield stack.enter_context(open_bytes(location))


def _is_motion_jpeg(file: IO[bytes], suffix: str) -> bool:
    """A raw stream of JPEGs begins like a photo, and a photo may have a few more appended."""
    if suffix in IMAGE_SUFFIXES:
        return False
    return suffix in (".mjpeg", ".mjpg") or len(_NEXT_JPEG.findall(Cursor(file).read(1 << 24))) > 3
