"""decord's pixels, for those who must match code that uses it.

decord silently returns a neighbouring frame, or hangs, on many ordinary files. So it gets only
plain H.264 in MP4, and PyAV gets the rest.
"""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np

from . import hdr
from .container import Cursor, open_stream
from .index import Integers
from .pyav_reader import PyAVReader
from .reader import Picture, Pixels, Reader, Renumbered, Request, blaming


class DecordReader(PyAVReader):
    def __init__(self, request: Request, file: IO[bytes], threads: int) -> None:
        super().__init__(request, file, threads)
        self.resources.callback(vars(self).pop, "_peer", None)
        if self._index.regular and self._index.suspects:  # decord would notice nothing
            self._settle()
            self._set_times(self._index.times)
        if self._is_plain():
            self.decoder = "decord"

    def deliver(self, numbers: Integers, put: Callable[[int, Pixels], object]) -> None:
        (Reader if self.decoder == "decord" else PyAVReader).deliver(self, numbers, put)

    def _pictures(self, wanted: Integers) -> Generator[Picture, None, None]:
        if self.decoder == "decord":
            yield from (_Picture(number, self, None) for number in wanted.tolist())
        else:
            yield from super()._pictures(wanted)

    def walk(self) -> Iterator[Picture]:
        """The scan's thumbnails are PyAV's, as decord could give them only by decoding again."""
        with blaming(self.request.path), self._handing_over():
            for picture in super()._pictures(self.numbers):
                yield (
                    _Picture(picture.number, self, picture) if self.decoder == "decord" else picture
                )

    def pixels(self, number: int) -> Pixels:
        """If decord fails, `Renumbered` hands the whole video to PyAV."""
        import decord

        self.request.beat()
        with self._handing_over():
            try:
                is_sound = self._index.regular and len(self._peer) == len(self._index.shown)
                pixels = self._peer[number].asnumpy() if is_sound else None
            except (decord.DECORDError, RuntimeError, IndexError):
                pixels = None
            if pixels is None or pixels.shape[1::-1] != self.size:
                raise Renumbered(self.request.path)
        return pixels

    @cached_property
    def _peer(self) -> Any:
        import decord

        return decord.VideoReader(Cursor(self._file).path, num_threads=self._threads)

    @contextmanager
    def _handing_over(self) -> Iterator[None]:
        try:
            yield
        except Renumbered:
            self.decoder = "pyav"
            vars(self).pop("_peer", None)
            raise

    def _is_plain(self) -> bool:
        index = self._index
        container, stream = open_stream(self._file)
        with container:
            return (
                index.regular
                and container.format.name.startswith("mov")
                and len(container.streams.video) == 1
                and stream.codec_context.name == "h264"
                and stream.codec_context.pix_fmt in ("yuv420p", "yuvj420p")
                and stream.codec_context.color_trc not in (hdr.PQ, hdr.HLG)
                and self._display.as_stored
                and not self._is_cropped
                and "frame_cropping" not in stream.codec_context.coded_side_data
                # Not fragmented, and no edit list hides a frame.
                and stream.frames == len(index.shown) == len(index.stamps)
                # Closed GOPs: a keyframe has the same place in both orders.
                and np.array_equal(index.shown[index.keys], index.keys)
            )


class _Picture(NamedTuple):
    number: int
    reader: DecordReader
    scanned: Picture | None

    def rgb(self) -> Pixels:
        return self.reader.pixels(self.number)

    def thumbnail(self, width: int, height: int) -> Pixels:
        assert self.scanned
        return self.scanned.thumbnail(width, height)
