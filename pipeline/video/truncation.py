"""Noticing a file that was cut short. FFmpeg reads most of them without complaint."""

import struct

from av.video.stream import VideoStream

from ..errors import VideoError
from .container import Cursor, family

_SEGMENT = bytes.fromhex("18538067")
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_FLV_SIZE = b"\x00\x08filesize\x00"


def check_whole(file: Cursor, stream: VideoStream) -> None:
    """Compare a demuxed file with what its own headers promise.

    Durations are no evidence, as audio may outlast video. MPEG-TS, MPEG-PS, raw streams and live
    recordings promise nothing: a cut one is a shorter video.
    """
    kind = family(stream)
    promised = _promised_size(file, kind, stream)
    if promised > file.size:
        raise VideoError(f"truncated: {file.size:,} bytes of the {promised:,} in its header")
    if kind in ("gif", "ogg") and not _has_end_mark(file, kind):
        raise VideoError("truncated: the end mark is missing")


def _promised_size(file: Cursor, kind: str, stream: VideoStream) -> int:
    """The least size in bytes that the headers imply, or 0."""
    head = file.read(4096)
    if kind == "mov":
        last = [entry for track in stream.container.streams for entry in track.index_entries[-1:]]
        return max((entry.pos + entry.size for entry in last), default=0)
    if kind == "avi":
        return _end_of_movie_lists(file)
    if kind == "matroska" and (at := head.find(_SEGMENT) + 4) > 3:
        length = 9 - head[at].bit_length()
        unknown = (1 << 7 * length) - 1
        size = int.from_bytes(head[at : at + length]) & unknown
        return 0 if size == unknown else at + length + size
    if kind == "asf" and (at := head.find(_ASF_PROPERTIES, 0, 4000)) >= 0:
        return int.from_bytes(head[at + 40 : at + 48], "little")
    if kind == "flv" and (at := head.find(_FLV_SIZE, 0, 4000)) >= 0:
        (stated,) = struct.unpack_from(">d", head, at + len(_FLV_SIZE))
        return int(stated) if 0 < stated < 2**63 else 0
    return 0


def _end_of_movie_lists(file: Cursor) -> int:
    """Where an AVI's frames end. The index that follows them is not needed."""
    position = end = 0
    while position + 12 <= file.size:
        file.seek(position)
        tag, size, name = struct.unpack("<4sI4s", file.read(12))
        if tag == b"RIFF":
            position += 12
            continue
        if size in (0, 0xFFFFFFFF) or not tag.isalnum():  # written to a pipe, or padding
            break
        if name == b"movi":
            end = position + 8 + size
        position += 8 + size + size % 2
    return end


def _has_end_mark(file: Cursor, kind: str) -> bool:
    file.seek(file.size - (1024 if kind == "gif" else 1 << 16))
    tail = file.read(1 << 16)
    if kind == "gif":  # some writers leave out the trailer, and some add to it
        return b"\0;" in tail or tail.endswith(b"\0")
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return False
    return bool(page[5] & 4) and len(page) >= 27 + page[26] + sum(page[27 : 27 + page[26]])
