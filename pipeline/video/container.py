"""Opening a file with FFmpeg, so that FFmpeg can see that file and nothing else."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from statistics import median
from typing import IO

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from ..errors import VideoError

_PLAYLISTS = (b"#EXTM3U", b"ffconcat", b"<MPD", b"[playlist]", b"v=0")
_TEXT_ART = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these as video
_LOOK_AHEAD = 500  # packets of one stream, by which the film is told from other tracks
_SPARSE = 8  # a track with so many times fewer pictures than another is its cover or its previews


class Cursor:
    """A read position of its own in an open file, so that passes do not disturb each other.

    It has no name, so FFmpeg goes by content and reads nothing into `take:1.mp4` or `%d.png`.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._descriptor = file.fileno()
        self._position = 0
        self.size = os.fstat(self._descriptor).st_size
        self.path = f"/dev/fd/{self._descriptor}"  # for libraries that insist on a name

    def read(self, count: int = -1) -> bytes:
        data = os.pread(self._descriptor, self.size if count < 0 else count, self._position)
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def tell(self) -> int:
        return self._position


def open_container(file: IO[bytes]) -> InputContainer:
    try:
        # With no protocol allowed, a playlist cannot reach another file or a host.
        return av.open(Cursor(file), "r", container_options={"protocol_whitelist": "none"})
    except av.FFmpegError as error:
        raise VideoError(_why_unreadable(Cursor(file).read(1024), error)) from error


def open_stream(file: IO[bytes]) -> tuple[InputContainer, VideoStream]:
    """Open the video stream that is the film. The caller closes the container."""
    container = open_container(file)
    try:
        return container, _choose_stream(file, container)
    except VideoError:
        container.close()
        raise


def family(stream: VideoStream) -> str:
    """FFmpeg's name for the container: "mov" covers MP4 and 3GP, "matroska" covers WebM."""
    return stream.container.format.name.partition(",")[0]


def packets(stream: VideoStream, beat: Callable[[], object]) -> Iterator[av.Packet]:
    """The stream's packets in decoding order. Empty ones would tell a decoder to stop."""
    assert isinstance(stream.container, InputContainer)
    # While DivX and Xvid gather B-frames they write a single byte, which is no frame either.
    empty = int(stream.codec_context.codec.canonical_name == "mpeg4")
    last = None
    try:
        for packet in stream.container.demux(stream):
            beat()
            if packet.size > empty:
                yield (last := packet)
    except av.InvalidDataError:
        # A camera's multipart stream ends in a boundary, or in a part that was cut short.
        at_end = last and (stream.container.size or 0) - (last.pos or 0) < 3 * last.size
        if not (family(stream) == "mpjpeg" and at_end):
            raise


def _choose_stream(file: IO[bytes], container: InputContainer) -> VideoStream:
    if container.format.name in _TEXT_ART:
        raise VideoError("text, not a video")
    if container.metadata.get("major_brand") in ("heic", "heix", "mif1"):
        # FFmpeg shows each tile of the photo as a stream.
        raise VideoError("HEIF photos are not supported: convert it to JPEG or PNG")
    videos = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not videos:
        raise VideoError("no video stream" + (", only audio" if container.streams.audio else ""))
    videos = [stream for stream in videos if stream.codec_context is not None]
    if not videos:
        raise VideoError("FFmpeg has no decoder for its video codec")
    chosen = _film(file, videos) if len(videos) > 1 else videos[0]
    for stream in container.streams:
        if stream.index != chosen.index:
            stream.discard = Discard.all
    return chosen


def _film(file: IO[bytes], videos: list[VideoStream]) -> VideoStream:
    """The largest of the streams that move and last. Headers do not always say which those are."""
    times: dict[int, list[float]] = {stream.index: [] for stream in videos}
    with open_container(file) as container, suppress(av.FFmpegError):
        for packet in container.demux([container.streams[index] for index in times]):
            if packet.size:
                seen = times[packet.stream_index]
                seen.append(float((packet.pts or packet.dts or 0) * (packet.time_base or 0)))
                if len(seen) == _LOOK_AHEAD:
                    break
    most = max(map(len, times.values()))
    spans = {  # from the middle, so that a wild timestamp counts for nothing
        index: median(seen) - min(seen)
        for index, seen in times.items()
        if len(seen) > max(1, most / _SPARSE)
    }
    longest = max(spans.values(), default=0)

    def rank(stream: VideoStream) -> tuple[bool, int, bool]:
        codec, is_default = stream.codec_context, Disposition.default in stream.disposition
        return spans.get(stream.index, -1) >= longest / 2, codec.width * codec.height, is_default

    return max(videos, key=rank)


def _why_unreadable(head: bytes, error: av.FFmpegError) -> str:
    if not head:
        return "the file is empty"
    if head[4:8] == b"ftyp":
        return "truncated or damaged: the MP4 index (moov atom) is missing or unreadable"
    if any(mark in head[:256] for mark in _PLAYLISTS):
        return "a playlist, not a video: the files and hosts that it names are never opened"
    if head.lstrip().startswith(b"<"):
        return "an HTML or XML page, not a video"
    if head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not a video: run `git lfs pull`"
    return f"not a video or an image that can be read ({error.strerror})"
