"""decord's pixels, for those who must match code that uses it, under PyAV's supervision.

decord silently returns a neighbouring frame, or hangs, on many ordinary files. So it gets only
plain H.264 in MP4, is asked only for frames that PyAV has just decoded cleanly, and is believed
only if it shows the same picture.
"""

from collections.abc import Generator
from contextlib import closing
from typing import IO

import numpy as np
from PIL import Image

from ..errors import VideoError
from .container import Cursor, open_stream
from .images import Still
from .index import Integers
from .pyav_reader import PyAVReader
from .reader import Picture, Pixels, Renumbered, Request

# Levels of 255 by which two versions of swscale may round one picture differently.
_ROUNDING = 3
_BATCH_BYTES = 1 << 26


class DecordReader(PyAVReader):
    def __init__(self, request: Request, file: IO[bytes], threads: int) -> None:
        super().__init__(request, file, threads)
        if self._is_plain():
            self.decoder = "decord"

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

    def _pictures(self, wanted: Integers) -> Generator[Picture, None, None]:
        if self.decoder != "decord":
            yield from super()._pictures(wanted)
            return
        most = max(1, _BATCH_BYTES // (3 * self.size[0] * self.size[1]))
        batch: dict[int, Pixels] = {}
        try:
            with closing(super()._pictures(wanted)) as pictures:
                for picture in pictures:
                    batch[picture.number] = picture.rgb()
                    if len(batch) == most or picture.number == wanted[-1]:
                        yield from self._confirmed(batch)
                        batch = {}
        except Renumbered:
            self.decoder = "pyav"
            raise

    def _confirmed(self, batch: dict[int, Pixels]) -> list[Still]:
        """decord's versions of these frames. Raises `Renumbered` to hand the video to PyAV."""
        try:
            import decord
        except ImportError as error:
            raise VideoError("decord is not installed: pip install 'vidgraph[decord]'") from error
        if not self._index.regular:
            raise Renumbered(self.request.path)
        try:
            # A reader for each batch, because an idle one goes on decoding into memory.
            reader = decord.VideoReader(Cursor(self._file).path, num_threads=self._threads)
            theirs = []
            for number in batch:
                self.request.beat()
                theirs.append(reader[number].asnumpy())
        except (decord.DECORDError, RuntimeError, IndexError) as error:
            raise Renumbered(self.request.path) from error
        if not all(map(_same_picture, batch.values(), theirs)):
            raise Renumbered(self.request.path)
        return [Still(n, Image.fromarray(pixels)) for n, pixels in zip(batch, theirs, strict=True)]


def _same_picture(a: Pixels, b: Pixels) -> bool:
    return a.shape == b.shape and bool((np.maximum(a, b) - np.minimum(a, b)).max() <= _ROUNDING)
