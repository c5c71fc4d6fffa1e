"""A video's sound: mono or stereo, at one rate, and on the clock of its frames."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import IO

import av
import numpy as np
from av.audio.stream import AudioStream
from numpy.typing import NDArray

from ..errors import VideoError
from .container import open_container
from .index import LONGEST_PAUSE, SPLICED, TABULATED

Samples = NDArray[np.float32]

_DRIFT = 0.05  # seconds by which samples may stray from their timestamps before they are moved
_LEAD = 1.0  # seconds decoded before a segment, for the decoder to settle
_QUIET = 0.2  # seconds over which loudness is taken, to find where to cut
_MOST_DAMAGE = 0.1  # the share of packets that may be undecodable


def read_sound(
    file: IO[bytes],
    origin: float,
    start: float,
    end: float | None,
    rate: int,
    stereo: bool,
    beat: Callable[[], object],
) -> Iterator[Samples]:
    """Consecutive blocks from `start` to `end`, in seconds from `origin` on the file's own clock.

    Silence stands for any gap, so a sample's place tells its time. No sound gives no block.
    """
    done, last = 0, np.inf if end is None else round((end - start) * rate)
    for time, block in _timed_blocks(file, origin + start, start > _LEAD, rate, stereo, beat):
        place = round((time - origin - start) * rate)
        if done and abs(place - done) <= _DRIFT * rate:
            place = done
        while done < min(place, last):
            gap = int(min(place - done, last - done, 60 * rate))
            yield np.zeros((gap, *block.shape[1:]), np.float32)
            done += gap
        if done >= last:
            return
        if len(block := block[done - place : int(min(len(block), last - place))]):
            yield block
            done += len(block)


def _timed_blocks(
    file: IO[bytes], start: float, seek: bool, rate: int, stereo: bool, beat: Callable[[], object]
) -> Iterator[tuple[float, Samples]]:
    with open_container(file) as container:
        stream = container.streams.best("audio")
        if not isinstance(stream, AudioStream):
            return
        if stream.codec_context is None:
            raise VideoError("FFmpeg has no decoder for its sound")
        layout = "stereo" if stereo and stream.codec_context.channels > 1 else "mono"
        family = container.format.name.partition(",")[0]
        if seek and family in TABULATED:
            with suppress(av.FFmpegError):
                container.seek(int((start - _LEAD) * av.time_base))
        expected, shift, form, resampler = None, 0.0, None, None
        time = 0.0  # of the resampler's next sample
        for frame in _frames(container.demux(stream), beat):
            stated = (expected or 0.0) if frame.time is None else frame.time + shift
            jump = 0.0 if expected is None else stated - expected
            if jump < -1 or (jump > LONGEST_PAUSE and family in SPLICED):  # as its frames do
                shift, stated, jump = shift - jump, stated - jump, 0.0
            now = frame.format.name, frame.layout.name, frame.sample_rate
            if resampler is None or now != form or abs(jump) > _DRIFT:
                yield from ((time, block) for block in _resampled(resampler, None))
                resampler, form, time = av.AudioResampler("flt", layout, rate), now, stated
                expected = stated
            expected = (expected or 0.0) + frame.samples / frame.sample_rate
            frame.pts = None
            for block in _resampled(resampler, frame):
                yield time, block
                time += len(block) / rate
        yield from ((time, block) for block in _resampled(resampler, None))


def _frames(packets: Iterable[av.Packet], beat: Callable[[], object]) -> Iterator[av.AudioFrame]:
    count = errors = 0
    for count, packet in enumerate(packets, 1):  # noqa: B007
        beat()
        try:
            yield from (frame for frame in packet.decode() if isinstance(frame, av.AudioFrame))
        except av.FFmpegError:
            errors += 1
    if errors > max(2, _MOST_DAMAGE * count):
        raise VideoError(f"damaged: {errors:,} of {count:,} packets of sound cannot be decoded")


def _resampled(resampler: av.AudioResampler | None, frame: av.AudioFrame | None) -> list[Samples]:
    if not (frames := resampler.resample(frame) if resampler else []):
        return []
    samples = np.concatenate([each.to_ndarray()[0] for each in frames], dtype="f")
    return [samples.reshape(-1, 2) if frames[0].layout.nb_channels == 2 else samples]


def in_pieces(blocks: Iterable[Samples], rate: int, seconds: float | None) -> Iterator[Samples]:
    """One or more pieces of at most `seconds`, cut at the quietest moment of their last third."""
    most, held, count = np.inf if seconds is None else max(1, int(seconds * rate)), [], 0
    for block in blocks:
        held.append(block)
        count += len(block)
        while count > most:
            sound = np.concatenate(held)
            cut = _quietest(sound[: int(most)], rate)
            yield sound[:cut]
            held, count = [sound[cut:]], count - cut
    yield np.concatenate([*held, np.empty(0, np.float32)])


def _quietest(sound: Samples, rate: int) -> int:
    width, first = int(_QUIET * rate), 2 * len(sound) // 3
    energy = np.cumsum(np.square(sound[first:], dtype=np.float64))
    if len(energy) <= width:
        return len(sound)
    return len(sound) - width // 2 - int((energy[width:] - energy[:-width])[::-1].argmin())
