"""Some of a reader's frames, with their sound, as an MP4 file that any player shows."""

import heapq
from collections.abc import Iterable, Iterator
from fractions import Fraction
from itertools import chain, islice
from pathlib import Path

import av
import numpy as np
from av.audio.stream import AudioStream
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from numpy.typing import NDArray

from ...pipeline.video.reader import Pixels, Reader, blaming
from ...pipeline.video.timeline import FOLDER_FPS
from ...store.errors import StoreError

_CLOCK, _RATE = 90_000, 48_000  # ticks and samples a second
_BT709, _LIMITED = 1, 1  # as H.273 and FFmpeg number them
# Without B-frames, the file's length is exact at any frame rate.
_X264 = {"preset": "veryfast", "crf": "18", "bf": "0"}


def ends_of(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """(n,): when each of the frames shown at (n,) `times` gives way. The last lasts as most do."""
    usual = np.median(np.diff(times)) if len(times) > 1 else 1 / FOLDER_FPS
    return np.append(times[1:], times[-1] + usual)


def write_mp4(reader: Reader, rows: range, path: Path) -> None:
    """H.264 and AAC. The frames are those that the stages see, and keep their own times."""
    times = np.append(reader.times[rows], ends_of(reader.times)[rows[-1]])
    ticks = np.round((times - times[0]) * _CLOCK).astype(np.int64)
    steps = np.arange(len(ticks))
    ticks = np.maximum.accumulate(ticks - steps) + steps  # no two frames may share a time
    rate = Fraction(len(rows) * _CLOCK, int(ticks[-1])).limit_denominator(1001) or Fraction(1)
    blocks = _sound(reader, times[0], times[-1])
    begun = list(islice(blocks, 1))
    try:
        with av.open(f"file:{path}", "w", "mp4", {"movflags": "faststart"}) as container:
            video = container.add_stream("libx264", rate, _X264)
            frames = (pixels for _, pixels in reader.frames(reader.numbers[rows]))
            _prepare(video, *reader.size)
            streams = [_video_packets(video, frames, ticks.tolist())]
            if begun:
                audio = container.add_stream("aac", _RATE, layout=_layout(begun[0]))
                streams.append(_audio_packets(audio, chain(begun, blocks)))
            for packet in heapq.merge(*streams, key=lambda p: (p.dts or 0) * (p.time_base or 0)):
                container.mux(packet)
    except av.FFmpegError as error:  # those of the source are VideoErrors by now
        raise StoreError(f"cannot write the clip {path.name}: {error.strerror}") from error


def _sound(reader: Reader, start: float, end: float) -> Iterator[NDArray[np.float32]]:
    with blaming(reader.request.path):
        yield from reader.sound(_RATE, (start, end), stereo=True)


def _layout(block: NDArray[np.float32]) -> str:
    return "stereo" if block.ndim == 2 else "mono"


def _prepare(stream: VideoStream, width: int, height: int) -> None:
    codec = stream.codec_context
    codec.width, codec.height, codec.pix_fmt = width + width % 2, height + height % 2, "yuv420p"
    codec.colorspace = codec.color_primaries = codec.color_trc = _BT709
    codec.color_range, codec.thread_type = _LIMITED, "FRAME"
    codec.time_base = stream.time_base = Fraction(1, _CLOCK)


def _video_packets(
    stream: VideoStream, frames: Iterable[Pixels], ticks: list[int]
) -> Iterator[av.Packet]:
    def encoded() -> Iterator[av.Packet]:
        converter = VideoReformatter()
        for row, pixels in enumerate(frames):
            height, width, _ = pixels.shape
            if height % 2 or width % 2:  # players want colour at half size, so even sides
                pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), "edge")
            frame = converter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format="yuv420p",
                dst_colorspace="ITU709",
                dst_color_range=_LIMITED,
            )
            frame.pts, frame.time_base = ticks[row], Fraction(1, _CLOCK)
            yield from stream.encode(frame)
        yield from stream.encode()

    for row, packet in enumerate(encoded()):
        packet.duration = ticks[row + 1] - ticks[row]
        yield packet


def _audio_packets(
    stream: AudioStream, blocks: Iterable[NDArray[np.float32]]
) -> Iterator[av.Packet]:
    done = 0
    for block in blocks:
        samples = np.nan_to_num(block).clip(-1, 1).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(samples, "flt", _layout(block))
        frame.sample_rate, frame.pts, frame.time_base = _RATE, done, Fraction(1, _RATE)
        done += len(block)
        yield from stream.encode(frame)
    yield from stream.encode()
