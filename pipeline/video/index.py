"""Numbering a video's frames from its packets, without decoding. Frame counts in headers lie."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import IO

import av
import numpy as np
from av.video.stream import VideoStream
from numpy.typing import NDArray

from ..errors import VideoError
from . import clock
from .container import Cursor, family, open_stream, packets
from .limits import MAX_FRAMES, check_length, check_size
from .truncation import check_whole

Integers = NDArray[np.int64]

# Codecs in which a sound packet is exactly one frame, and a keyframe is a fresh start.
_REGULAR = {
    *("h264", "hevc", "av1", "vp8", "vp9", "mpeg1video", "mpeg2video", "mpeg4"),
    *("mjpeg", "prores", "dnxhd", "dvvideo", "rawvideo", "huffyuv", "ffv1"),
}
# These store no display time, or not for every frame. What FFmpeg reports for them is a guess.
_NO_DISPLAY_TIMES = {"avi", "asf", "mpeg"}
TABULATED = {"mov", "matroska"}  # they list their keyframes and state their length
SPLICED = {"mpegts", "mpeg"}  # their clock may jump where recordings were joined
LONGEST_PAUSE = 10  # seconds; in those formats FFmpeg too takes more for a jump
_MOST_GAPS = 8  # that are looked into
_AROUND_A_GAP = np.arange(-4, 6)  # packets
_SLIGHT = 1000  # bytes a second: a file with fewer is quicker read than doubted
_UNEVEN = 0.75  # a run with more of the work than this would leave the other threads idle
_ABSENT = -(2**63)


@dataclass(frozen=True)
class Index:
    """P packets, counted in decoding order, that give n frames."""

    stamps: NDArray[np.float64]  # (P,) seconds; sorted, those of `shown` are the frames' times
    shown: Integers  # (n,) the packet of each frame; in decoding order unless `ordered`
    keys: Integers  # the packets that are keyframes
    # (P, 2) byte offset and pts as stored, where the container can seek by one and tell the other
    places: Integers | None
    ordered: bool  # the display order is known
    regular: bool  # frames can be found without decoding all that come before
    proven: bool = False  # `shown` is what a decoder gave
    # Packets round gaps in time, which a lost packet or a wild timestamp leaves as a pause does.
    # They are decoded along with the first frames asked for, and then taken off the list.
    suspects: list[int] = field(default_factory=list)

    @property
    def times(self) -> NDArray[np.float64]:
        """(n,) seconds from the first frame."""
        times = np.sort(self.stamps[self.shown])
        return np.round(times - times[0], 9)

    @property
    def reorders(self) -> bool:
        return bool((np.diff(self.shown) < 0).any())

    def starting_at(self, packet: int) -> Index:
        """Without what precedes this packet's frame, as when a recording begins inside a GOP."""
        kept = self.stamps[self.shown] >= self.stamps[packet]
        return replace(self, shown=self.shown[kept])

    def corrected(self, shown: Integers) -> Index:
        stamps = self.stamps.copy()
        stamps[shown] = clock.tamed(stamps[shown])
        return replace(self, stamps=stamps, shown=shown, ordered=True, regular=False, proven=True)

    def with_suspects(self, numbers: Integers) -> Integers:
        """These ascending frame numbers, and those of the suspects."""
        if not self.suspects:
            return numbers
        return np.union1d(numbers, np.flatnonzero(np.isin(self.shown, self.suspects)))

    def needed(self, numbers: Integers) -> NDArray[np.bool_]:
        """(P,) the packets to decode for these frames: from each one's keyframe up to its own."""
        last = self.shown[numbers]
        # By display time, as the leading frames of an open GOP need the keyframe before theirs.
        key = np.minimum(
            np.searchsorted(self.keys, last, side="right"),
            np.searchsorted(self.stamps[self.keys], self.stamps[last], side="right"),
        )
        first = self.keys[np.maximum(key - 1, 0)]
        size = len(self.stamps) + 1
        opened = np.bincount(first, minlength=size) - np.bincount(last + 1, minlength=size)
        return np.cumsum(opened)[:-1] > 0

    def divided(self, numbers: Integers, count: int) -> list[Integers]:
        """Ascending frame numbers as at most `count` runs of similar cost, cut between GOPs."""
        cost = np.cumsum(self.needed(numbers))[self.shown[numbers]]
        gop = np.searchsorted(self.keys, self.shown[numbers], side="right")
        if not len(cuts := np.flatnonzero(np.diff(gop) > 0)):
            return [numbers]
        goals = np.arange(1, count) * cost[-1] / count
        nearest = cuts[np.abs(cost[cuts] - goals[:, None]).argmin(1)]
        runs = np.split(numbers, np.unique(nearest) + 1)
        longest = np.diff([0, *cost[np.unique(nearest)], cost[-1]]).max()
        return runs if longest < _UNEVEN * cost[-1] else [numbers]


_recent: dict[tuple[int, ...], Index] = {}


def remembered_index(file: IO[bytes], beat: Callable[[], object]) -> Index:
    """As `build_index`, but the segments of one long file, read in a row, index it once."""
    status = os.fstat(file.fileno())
    identity = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    index = _recent.get(identity) or build_index(file, beat)
    _recent.clear()
    _recent[identity] = index
    return index


def build_index(file: IO[bytes], beat: Callable[[], object]) -> Index:
    container, stream = open_stream(file)
    with container:
        check_size(stream.codec_context.width, stream.codec_context.height)
        kind, unit = family(stream), float(stream.time_base or 1)
        if kind in TABULATED:  # other headers hold placeholders, or guesses from the bit rate
            micros = (container.duration or 0) - max(container.start_time or 0, 0)
            seconds = micros / av.time_base  # one wild timestamp can stretch it
            check_length(stream.frames, seconds * ((container.size or 0) > _SLIGHT * seconds))
        offset, pts, dts, key, hidden, odd = _read_packets(stream, beat)
        check_whole(Cursor(file), stream)
        codec, delay = stream.codec_context.codec.canonical_name, stream.codec_context.reorder_depth
        period = 1 / float(stream.guessed_rate or 25)
    shown, keys = np.flatnonzero(hidden == 0), np.flatnonzero(key)
    if not len(shown):
        raise VideoError("the video stream holds no frames")

    seekable = kind in TABULATED and bool((np.diff(offset) > 0).all())
    places = np.stack([offset, pts], axis=1) if seekable else None
    pause = LONGEST_PAUSE if kind in SPLICED else np.inf
    pts, dts = (np.where(ticks == _ABSENT, np.nan, ticks * unit) for ticks in (pts, dts))
    if not delay:  # for AVI, FFmpeg guesses display times from the next packet's
        pts = dts if kind == "avi" else clock.near_decoding_times(pts, dts)
    # In MP4 the clock steps back only over frames that an edit list hides.
    shift = clock.splices(dts, period, pause) * (kind != "mov")
    pts, dts = pts + shift, dts + shift
    if kind == "matroska" and 0 < (early := np.isnan(pts)).sum() < len(pts):
        # A stream copy that starts in an open GOP has negative times, which read as none.
        pts[early] = np.nanmin(pts) - period * np.arange(early.sum(), 0, -1)
    distinct = not np.isnan(pts).any() and len(np.unique(pts[shown])) == len(shown)
    # With B-frames, display times that never step back are decoding times under another name.
    ordered = not delay or (kind not in _NO_DISPLAY_TIMES and bool((np.diff(pts) < 0).any()))
    ordered = ordered and distinct
    if ordered:
        stamps, shown = pts, shown[np.argsort(pts[shown])]
    elif kind in _NO_DISPLAY_TIMES or np.isnan(pts).any():
        stamps = clock.from_decoding_times(dts, delay, period)
    else:
        stamps = pts
    regular = (
        ordered
        and codec in _REGULAR
        and len(keys) > 0
        and not (odd.any() or shift.any())
        and bool((np.diff(stamps[keys]) > 0).all())
    )
    after = shown[clock.gaps(stamps[shown], _MOST_GAPS)] if regular else shown[:0]
    suspects = np.add.outer(after, _AROUND_A_GAP).ravel().tolist()
    return Index(stamps, shown, keys, places, ordered, regular, suspects=suspects)


def _read_packets(stream: VideoStream, beat: Callable[[], object]) -> NDArray[np.int64]:
    """(6, P): byte offset, pts, dts, keyframe, hidden by an edit list, may give no frame."""
    rows = array("q")
    is_odd = _oddity_test(stream)
    for packet in packets(stream, beat):
        pts, dts = packet.pts, packet.dts
        rows.extend(
            (
                packet.pos or 0,
                _ABSENT if pts is None else pts,
                _ABSENT if dts is None else dts,
                packet.is_keyframe,
                packet.is_discard,
                packet.is_corrupt or is_odd(packet),
            )
        )
        if len(rows) > 6 * MAX_FRAMES:
            check_length(len(rows) // 6)
    return np.array(rows, np.int64).reshape(-1, 6).T


def _oddity_test(stream: VideoStream) -> Callable[[av.Packet], bool]:
    """A cheap test for packets that give no frame. Jumping over one would shift every number."""
    codec = stream.codec_context.codec.canonical_name
    if codec in ("h264", "hevc") and (stream.codec_context.extradata or b"")[:1] == b"\1":
        return _lacks_h264_slice if codec == "h264" else _lacks_hevc_slice
    if codec == "mpeg4":  # a placeholder for a frame that was not coded
        return lambda packet: packet.size < 10
    if codec == "vp8":  # a reference picture that is never shown
        return lambda packet: not memoryview(packet)[0] & 0x10
    if codec == "vp9":  # no frame marker
        return lambda packet: memoryview(packet)[0] >> 6 != 2
    if codec == "av1":  # no valid OBU header
        return lambda packet: memoryview(packet)[0] & 0xFB not in (0x0A, 0x12, 0x1A, 0x2A, 0x32)
    if codec == "prores":
        return lambda packet: memoryview(packet)[4:8] != b"icpf"
    if codec == "mjpeg":
        return lambda packet: memoryview(packet)[:2] != b"\xff\xd8"
    return lambda packet: False


def _nal_headers(packet: av.Packet) -> list[int]:
    """The first byte of each length-prefixed NAL unit; none if the lengths do not add up."""
    data, size, at, headers = memoryview(packet), packet.size, 0, []
    while at + 4 < size and (length := int.from_bytes(data[at : at + 4])):
        headers.append(data[at + 4])
        at += 4 + length
    return headers if at == size else []


def _lacks_h264_slice(packet: av.Packet) -> bool:
    return not any(header & 0x9F in (1, 5) for header in _nal_headers(packet))


def _lacks_hevc_slice(packet: av.Packet) -> bool:
    return not any(header >> 1 < 22 for header in _nal_headers(packet))
