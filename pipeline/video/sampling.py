"""Which frames of a video to take. Each rule returns (T,) ascending or clip-ordered positions."""

from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from ..settings import Settings
from .limits import MAX_SAMPLED, check_sampled
from .timeline import TOLERANCE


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


class Sampling(Settings):
    """One rule, or 32 frames."""

    alternatives = ("count", "fps", "step", "pattern")

    count: int | None = Field(default=None, ge=1, le=MAX_SAMPLED)
    fps: float | None = Field(default=None, gt=0)
    step: int | None = Field(default=None, ge=1)
    pattern: Literal["covgt"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_rule(cls, given: Any) -> Any:
        if isinstance(given, dict) and all(given.get(rule) is None for rule in cls.alternatives):
            return given | {"count": 32}
        return given

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        chosen = [rule for rule in self.alternatives if getattr(self, rule) is not None]
        if len(chosen) > 1:
            raise ValueError(f"set only one of {' and '.join(chosen)}")
        return self

    def positions(self, times: NDArray[np.float64], is_still: bool = False) -> NDArray[np.int64]:
        """The (T,) positions to sample among frames shown at `times` (n,), in seconds."""
        if is_still:
            return np.zeros(1, np.int64)
        if self.count:
            return by_count(len(times), self.count)
        if self.fps:
            return by_rate(times, self.fps)
        if self.step:
            return by_step(len(times), self.step)
        return covgt(times)
