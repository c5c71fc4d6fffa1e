"""Which frames of a video to take. Each rule returns (T,) ascending or clip-ordered positions."""

import numpy as np
from numpy.typing import NDArray

from .limits import check_sampled

# Seconds within which two times are one: Matroska and FLV round timestamps to the millisecond.
TOLERANCE = 6e-4


def by_count(frames: int, count: int) -> NDArray[np.int64]:
    """The middle frame of each of `count` equal parts. A short video repeats frames."""
    return (2 * np.arange(count, dtype=np.int64) + 1) * frames // (2 * count)


def by_step(frames: int, step: int) -> NDArray[np.int64]:
    check_sampled(-(-frames // step))
    return np.arange(0, frames, min(step, frames), dtype=np.int64)


def by_rate(times: NDArray[np.float64], fps: float) -> NDArray[np.int64]:
    """One frame for each tick of a clock that starts with the first of `times` (n,), in seconds.

    At a steady frame rate it is the frame nearest to the tick, the earlier on a tie. Through a
    pause it is the frame that stays on screen, and never the one that ends the pause.
    """
    period = float(np.median(np.diff(times))) if len(times) > 1 else 0.0
    count = max(1.0, np.ceil((times[-1] - times[0] + period - 3 * TOLERANCE) * fps))
    check_sampled(count)
    ticks = times[0] + np.arange(int(count)) / fps
    reach = max(period / 2 - 2 * TOLERANCE, period / 4)
    return np.searchsorted(times, ticks + reach, side="right").astype(np.int64) - 1


def covgt(times: NDArray[np.float64]) -> NDArray[np.int64]:
    """CoVGT's 8 clips of 4 frames, clip after clip. The clips of a short video overlap."""
    resampled = by_rate(times, 6)
    centres = np.arange(1, 30, 4) * len(resampled) // 33
    clips = np.add.outer(centres, [-8, -4, 0, 4])
    return resampled.take(clips.ravel(), mode="clip")
