"""Opening a file with FFmpeg, so that FFmpeg can see that file and nothing else."""

import os
from collections.abc import Callable, Iterator
from typing import IO, Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition
from av.video.stream import VideoStream

from ..errors import VideoError

_PLAYLISTS = (b"#EXTM3U", b"ffconcat", b"<MPD", b"[playlist]", b"v=0")
_TEXT_ART = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg would draw these as video
# Before version 19, PyAV refuses a file whose title is not UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__[:2] == "18" else {}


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
        return av.open(
            Cursor(file),
            "r",
            # With no protocol allowed, a playlist cannot reach another file or a host.
            container_options={"protocol_whitelist": "none"},
            **_LENIENT_TAGS,
        )
    except av.FFmpegError as error:
        raise VideoError(_why_unreadable(Cursor(file).read(1024), error)) from error


def open_stream(file: IO[bytes]) -> tuple[InputContainer, VideoStream]:
    """Open the largest video stream that is not cover art. The caller closes the container."""
    container = open_container(file)
    try:
        return container, _choose_stream(container)
    except VideoError:
        container.close()
        raise


def family(stream: VideoStream) -> str:
    """FFmpeg's name for the container: "mov" covers MP4 and 3GP, "matroska" covers WebM."""
    return stream.container.format.name.partition(",")[0]


def packets(stream: VideoStream, beat: Callable[[], object]) -> Iterator[av.Packet]:
    """The stream's packets in decoding order. Empty ones would tell a decoder to stop."""
    assert isinstance(stream.container, InputContainer)
    for packet in stream.container.demux(stream):
        beat()
        if packet.size:
            yield packet


def _choose_stream(container: InputContainer) -> VideoStream:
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
    chosen = max(videos, key=_rank)
    for stream in container.streams:
        if stream.index != chosen.index:
            stream.discard = Discard.all
    return chosen


def _rank(stream: VideoStream) -> tuple[bool, int]:
    # Matroska can hold a cover, perhaps larger than the film, as a track of one picture.
    codec = stream.codec_context
    return codec.name not in ("mjpeg", "png"), codec.width * codec.height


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
