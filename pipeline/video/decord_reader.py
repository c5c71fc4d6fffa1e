"""decord's pixels, for those who must match code that uses it, under PyAV's supervision.

decord silently returns a neighbouring frame, or hangs, on many ordinary files. So it gets only
plain H.264 in MP4, is asked only for frames that PyAV has just decoded cleanly, and is believed
only if it shows the same picture.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from .container import Cursor, open_stream
from .index import Integers
from .pyav_reader import PyAVReader
from .reader import Picture, Pixels, Reader, Renumbered, Request

# Levels of 255 by which two versions of swscale may round one picture differently.
_ROUNDING = 3
_BATCH_BYTES = 1 << 26


class DecordReader(PyAVReader):
    def __init__(self, request: Request, file: IO[bytes], threads: int) -> None:
        super().__init__(request, file, threads)
        self.resources.callback(vars(self).pop, "_peer", None)
        if self._is_plain():
            self.decoder = "decord"

    def frames(self, numbers: Iterable[int]) -> Iterator[tuple[int, Pixels]]:
        ours = super().frames(numbers)
        most = max(1, _BATCH_BYTES // (3 * self.size[0] * self.size[1]))
        with self._handing_over():
            while batch := dict(islice(ours, most)):
                yield from self.confirmed(batch).items()

    def deliver(self, numbers: Integers, put: Callable[[int, Pixels], object]) -> None:
        Reader.deliver(self, numbers, put)  # through `frames`

    def walk(self) -> Iterator[Picture]:
        with self._handing_over():
            for picture in super().walk():
                yield _Supervised(picture, self)

    def confirmed(self, batch: dict[int, Pixels]) -> dict[int, Pixels]:
        """decord's versions of PyAV's frames. `Renumbered` hands the whole video to PyAV."""
        if self.decoder != "decord":
            return batch
        with self._handing_over():
            theirs = self._ask(batch) if self._index.regular else {}
            if not theirs or not all(map(_same_picture, batch.values(), theirs.values())):
                raise Renumbered(self.request.path)
        return theirs

    def _ask(self, numbers: Iterable[int]) -> dict[int, Pixels]:
        import decord

        theirs = {}
        try:
            for number in numbers:
                self.request.beat()
                theirs[number] = self._peer[number].asnumpy()
            self._peer.seek(0)  # or it goes on decoding into memory while it waits
        except (decord.DECORDError, RuntimeError, IndexError):
            return {}
        return theirs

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
                and self._display.as_stored
                # Not fragmented, and no edit list hides a frame.
                and stream.frames == len(index.shown) == len(index.stamps)
                # Closed GOPs: a keyframe has the same place in both orders.
                and np.array_equal(index.shown[index.keys], index.keys)
            )


class _Supervised(NamedTuple):
    """A `Picture` whose full-size pixels, the only ones that reach a network, are decord's."""

    picture: Picture
    reader: DecordReader

    @property
    def number(self) -> int:
        return self.picture.number

    def rgb(self) -> Pixels:
        return self.reader.confirmed({self.number: self.picture.rgb()})[self.number]

    def thumbnail(self, width: int, height: int) -> Pixels:
        return self.picture.thumbnail(width, height)


def _same_picture(a: Pixels, b: Pixels) -> bool:
    return a.shape == b.shape and bool((np.maximum(a, b) - np.minimum(a, b)).max() <= _ROUNDING)
