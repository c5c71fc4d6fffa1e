"""One pass of a decoder through a file."""

import struct
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import IO

import av
import numpy as np
from av.codec.context import Flags
from av.video.frame import PictureType, VideoFrame

from .container import open_stream, packets
from .index import Index, Integers

_WORTH_A_SEEK = 100  # packets


class IndexMismatch(Exception):
    """The decoder did not give what the index foretold, so jumping about is unsafe."""


class Pass:
    """Decodes forward only.

    Each packet's pts is replaced by its ordinal, so a frame's pts names the very packet that it
    came from, whatever the file's clock does. Where a seek cannot be checked, as in MPEG-TS,
    unwanted packets are read and dropped, which costs little beside decoding.
    """

    def __init__(self, file: IO[bytes], threads: int, beat: Callable[[], object]) -> None:
        self._container, self.stream = open_stream(file)
        self._codec = self.stream.codec_context
        self._codec.thread_count = threads
        self._codec.thread_type = av.codec.context.ThreadType.AUTO
        self._codec.flags |= Flags.unaligned  # or the stream's crop would spare the left edge
        # The container's own crop: an MP4's clean aperture, or Matroska's PixelCrop.
        crop = self._codec.coded_side_data.get("frame_cropping")
        self._crop = struct.unpack_from("<4I", crop) if crop else None
        self._beat = beat
        self._packets = enumerate(packets(self.stream, beat))
        self._ready: deque[VideoFrame] = deque()
        self._entries: deque[int] = deque()  # keyframes jumped to that have yet to come out
        self._sent = 0  # one past the last packet that the decoder got
        self.errors = 0  # packets that the decoder rejected

    def close(self) -> None:
        self._container.close()

    def peek(self, count: int) -> list[VideoFrame]:
        """The first frames. They are still to come from `everything` or `only`.

        Decoding the start also teaches the decoder what only the start tells: parameter sets, and
        the version of x264 whose faults it must imitate.
        """
        while len(self._ready) < count and (following := next(self._packets, None)):
            if not self._ready:
                self.errors = 0  # a recording may begin between keyframes
            self._ready += self._decode(*following)
        if len(self._ready) < count:
            self._ready += self._drain()
        return list(islice(self._ready, count))

    def everything(self) -> Iterator[VideoFrame]:
        """A plain sequential decode, which like ffmpeg goes on after a damaged packet."""
        while self._ready:
            yield self._ready.popleft()
        for ordinal, packet in self._packets:
            yield from self._decode(ordinal, packet)
        yield from self._drain()

    def only(self, index: Index, numbers: Integers) -> Iterator[VideoFrame]:
        """The frames with these ascending numbers, from as few packets as will give them."""
        wanted = iter(index.shown[numbers].tolist())
        awaited, latest = next(wanted), -np.inf
        for frame in self._sparsely(index, numbers):
            if self.errors or frame.pts is None:
                raise IndexMismatch
            stamp = index.stamps[frame.pts]
            if self._entries and stamp >= index.stamps[self._entries[0]]:
                # A container may call a keyframe what is only the start of a gradual refresh.
                whole = frame.key_frame and frame.pict_type == PictureType.I
                if frame.pts != self._entries.popleft() or not whole:
                    raise IndexMismatch
            if frame.is_corrupt or stamp <= latest:
                raise IndexMismatch
            latest = stamp
            if frame.pts == awaited:
                yield frame
                awaited = next(wanted, None)
                if awaited is None:
                    return
            elif latest > index.stamps[awaited]:
                raise IndexMismatch
        raise IndexMismatch

    def _sparsely(self, index: Index, numbers: Integers) -> Iterator[VideoFrame]:
        """The wanted frames and those that they depend on."""
        needed = index.needed(numbers)
        optional = np.full(len(needed), index.reorders and self._marks_references())
        optional[index.shown[numbers]] = False
        while self._ready:
            yield self._ready.popleft()
        entry = -np.inf  # the time of the keyframe last jumped to
        for ordinal in (np.flatnonzero(needed[self._sent :]) + self._sent).tolist():
            jumped = ordinal > self._sent
            if jumped:
                yield from self._drain()
            packet = self._advance(index, ordinal)
            if jumped:
                entry = index.stamps[ordinal]
                if not packet.is_discard:  # if an edit list hides it, there is nothing to check
                    self._entries.append(ordinal)
            if index.stamps[ordinal] < entry:  # it leads an open GOP, and lacks its references
                self._sent += 1
                continue
            self._codec.skip_frame = "NONREF" if optional[ordinal] else "DEFAULT"
            yield from self._decode(ordinal, packet)
        yield from self._drain()

    def _advance(self, index: Index, target: int) -> av.Packet:
        """The packet with this ordinal. A seek is believed only as far as the byte offset shows."""
        if index.places is not None and target - self._sent > _WORTH_A_SEEK:
            offsets, clock = index.places.T
            try:
                self._container.seek(int(clock[target]), stream=self.stream)
                following = packets(self.stream, self._beat)
                landed = next(following)
            except (av.FFmpegError, StopIteration) as error:
                raise IndexMismatch from error
            ordinal = int(np.searchsorted(offsets, landed.pos or 0))
            if ordinal > target or offsets[ordinal] != landed.pos:
                raise IndexMismatch
            self._packets = enumerate(chain([landed], following), ordinal)
        for ordinal, packet in self._packets:
            if ordinal == target:
                return packet
        raise IndexMismatch

    def _marks_references(self) -> bool:
        """Whether a frame that FFmpeg takes for unreferenced really is."""
        setup = self._codec.extradata or b""
        if self._codec.name == "hevc":  # there the mark holds only within one temporal layer
            return len(setup) > 21 and setup[0] == 1 and setup[21] >> 3 & 7 == 1
        return self._codec.name in ("h264", "mpeg2video", "mpeg1video")

    def _decode(self, ordinal: int, packet: av.Packet) -> list[VideoFrame]:
        packet.pts = packet.dts = ordinal
        self._sent = ordinal + 1
        return self._send(packet)

    def _drain(self) -> list[VideoFrame]:
        frames = self._send(None)
        self._codec.flush_buffers()
        return frames

    def _send(self, packet: av.Packet | None) -> list[VideoFrame]:
        try:
            frames = self._codec.decode(packet)
        except av.FFmpegError as error:
            if isinstance(error, MemoryError):
                raise
            self.errors += 1
            return []
        if self._crop:
            for frame in frames:
                _crop(frame, *self._crop)
        return frames


def _crop(frame: VideoFrame, top: int, bottom: int, left: int, right: int) -> None:
    if top + bottom < frame.height and left + right < frame.width:
        frame.crop_top, frame.crop_bottom = top, bottom
        frame.crop_left, frame.crop_right = left, right
        frame.apply_cropping(unaligned=True)
