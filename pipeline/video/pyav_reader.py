"""The default reader: quick where a file is regular, and sequential as soon as there is doubt."""

import math
from array import array
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import IO

import numpy as np
from av.video.frame import VideoFrame

from ..errors import VideoError
from .display import Decoded, Display, check_colours
from .forward_pass import IndexMismatch, Pass
from .index import LONGEST_PAUSE, Integers, build_index, remembered_index
from .reader import Picture, Pixels, Reader, Renumbered, Request, blaming
from .sound import Samples, read_sound

_REORDERING = 32  # no codec holds a frame back for more frames than this
_MOST_DAMAGE = 0.1  # the share of packets that may be undecodable
_PIXELS_AHEAD = 1 << 22

Numbered = tuple[int, VideoFrame]


def _ahead(frames: Iterator[Numbered], block: int) -> Generator[Numbered, None, None]:
    """The frames, with the next `block` decoded on another thread while the caller works."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: list(islice(frames, block)))
        while ready := coming.result():
            coming = pool.submit(lambda: list(islice(frames, block)))
            yield from ready


class PyAVReader(Reader):
    decoder = "pyav"

    def __init__(self, request: Request, file: IO[bytes], threads: int) -> None:
        super().__init__(request)
        self._file, self._threads = file, threads
        whole = request.start is None and request.end is None
        self._index = (build_index if whole else remembered_index)(file, request.beat)
        self._begun: Pass | None = None  # decoded just far enough to see the first frames
        self.resources.callback(self._discard_begun)
        try:
            self._look_at_start()
            # A wild timestamp would have the video refused, for its length or its samples.
            if np.diff(self._index.times).max(initial=0) > LONGEST_PAUSE:
                self._settle()
            self._set_times(self._index.times)
        except BaseException:
            self.close()
            raise

    def _look_at_start(self) -> None:
        self._begun = self._begin()
        first = self._begun.peek(2)
        if not first:
            raise VideoError("damaged: none of its frames can be decoded")
        check_colours(first[0], self._begun.stream.codec_context)
        aspect = float(self._begun.stream.sample_aspect_ratio or 1)
        self._new_display = partial(Display, first[0], aspect)  # one for each thread
        self._display = self._new_display()
        self.size = self._display.size
        self._is_cropped = bool(first[0].planes[0].buffer_ptr % 32)  # on the left, by its stream
        index, came = self._index, [frame.pts or 0 for frame in first]
        is_wild = index.ordered and index.stamps[came[0]] > index.stamps[came[-1]]
        if came[0] in index.keys and came[0] in index.shown and not is_wild:
            self._index = index = index.starting_at(came[0])
        # Interlaced H.264 may spend one packet or two on a frame, and change its mind at any time.
        fields = first[0].interlaced_frame and self._begun.stream.codec_context.name == "h264"
        if index.regular and (fields or came != index.shown[:2].tolist()):
            self._index = replace(index, regular=False)
            self._discard_begun()

    def _settle(self) -> None:
        """Look into the index's doubts now, rather than while frames are read."""
        self.numbers = np.arange(len(self._index.shown))
        with suppress(Renumbered):
            list(self._decode(self.numbers[:1]))

    def _begin(self) -> Pass:
        """A pass at the start. Threads would make the repair of damage differ from run to run."""
        begun, self._begun = self._begun, None
        threads = self._threads if self._index.regular else 1
        decoding = begun or Pass(self._file, threads, self.request.beat)
        decoding.peek(1)
        return decoding

    def _discard_begun(self) -> None:
        if self._begun:
            self._begin().close()

    def deliver(self, numbers: Integers, put: Callable[[int, Pixels], object]) -> None:
        """A decoder for each run of GOPs: unlike FFmpeg's own threads, they never wait."""
        index, wanted = self._index, set(numbers.tolist())
        checked = index.with_suspects(np.unique(numbers))
        runs = index.divided(checked, self._threads) if index.regular else []

        def read(run: Integers) -> None:
            display = self._new_display()
            with closing(Pass(self._file, 1, self.request.beat)) as decoding:
                decoding.peek(1)
                for number, frame in zip(run.tolist(), decoding.only(index, run), strict=True):
                    if number in wanted:
                        put(number, display.rgb(frame))

        if len(runs) > 1:
            try:
                with blaming(self.request.path), ThreadPoolExecutor(len(runs)) as pool:
                    list(pool.map(read, runs))
                index.suspects.clear()
                return
            except IndexMismatch:
                self._index = replace(index, regular=False)
                self._discard_begun()
        super().deliver(numbers, put)

    def sound(
        self, rate: int, between: tuple[float, float] | None = None, stereo: bool = False
    ) -> Iterator[Samples]:
        start, end = between or (self.request.start, self.request.end)
        origin = float(self._index.stamps[self._index.shown].min())
        return read_sound(self._file, origin, start or 0, end, rate, stereo, self.request.beat)

    def _pictures(self, wanted: Integers) -> Generator[Picture, None, None]:
        with closing(self._decode(wanted)) as frames:
            block = max(1, min(_PIXELS_AHEAD // math.prod(self.size), len(wanted) // 8))
            with closing(_ahead(frames, block) if self._threads > 1 else frames) as decoded:
                for number, frame in decoded:
                    yield Decoded(number, frame, self._display)

    def _decode(self, wanted: Integers) -> Generator[Numbered, None, None]:
        done = 0
        if self._index.regular:
            try:
                checked = self._index.with_suspects(wanted)
                with closing(self._begin()) as decoding:
                    frames = decoding.only(self._index, checked)
                    for number, frame in zip(checked.tolist(), frames, strict=True):
                        if done < len(wanted) and number == wanted[done]:
                            yield number, frame
                            done += 1
                self._index.suspects.clear()
                return
            except IndexMismatch:
                self._index = replace(self._index, regular=False)
        with closing(self._begin()) as decoding:
            yield from self._count(decoding, wanted[done:])

    def _count(self, decoding: Pass, wanted: Integers) -> Iterator[Numbered]:
        """Number frames by counting them, and then hold the index against what came."""
        index, stop = self._index, int(self.numbers[-1]) + 1
        chosen = np.zeros(stop, bool)
        chosen[wanted] = True
        came = array("q")
        for number, frame in enumerate(decoding.everything()):
            came.append(min(number, len(index.stamps) - 1) if frame.pts is None else frame.pts)
            if number < stop and chosen[number]:
                yield number, frame
            if index.proven and number == wanted[-1]:
                return
            if number == stop + _REORDERING and self._agrees(came, stop + 1):
                return
        if index.proven:
            raise VideoError("it gave fewer frames when read again: has the file changed?")
        if decoding.errors > max(1, _MOST_DAMAGE * len(index.stamps)):
            raise VideoError(
                f"damaged: {decoding.errors:,} of {len(index.stamps):,} frames cannot be decoded"
            )
        agreed = self._agrees(came, None)
        self._index = index.corrected(np.array(came, np.int64))
        if not (agreed and np.array_equal(self._index.times, index.times)):
            self._set_times(self._index.times)
            raise Renumbered(self.request.path)

    def _agrees(self, came: "array[int]", count: int | None) -> bool:
        """Whether the first `count` frames came from the packets that the index names."""
        shown = came if self._index.ordered else np.sort(came)
        return np.array_equal(shown[:count], self._index.shown[:count])
