"""The frames that a video has, without their pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.int64]  # of source frames

FOLDER_FPS = 25.0  # a folder of images has no clock of its own
# Seconds within which two times are one: Matroska and FLV round timestamps to the millisecond.
TOLERANCE = 6e-4


@dataclass(frozen=True)
class Timeline:
    """The n frames of a video, or of its segment. Numbers and times count from the file's start."""

    size: tuple[int, int]  # displayed width and height
    numbers: Numbers  # (n,) consecutive
    times: NDArray[np.float64]  # (n,) seconds
    decoder: str  # the back end that really ran
    is_still: bool = False  # a photo, which every sampling takes once
    total: int = 0  # frames of the whole file

    @property
    def duration(self) -> float:
        count = len(self.times)
        return float((self.times[-1] - self.times[0]) * count / max(count - 1, 1))

    def time_of(self, numbers: Numbers) -> NDArray[np.float64]:
        return self.times[numbers - self.numbers[0]]

    def windows(self, centres: Numbers, length: int, fps: float) -> Numbers:
        """(T, length): the frames nearest to times 1 / fps apart, around (T,) frames.

        The centre is at `length // 2`. Beyond the video's ends, the end frames repeat.
        """
        times = self.time_of(centres)[:, None] + (np.arange(length) - length // 2) / fps
        return self.numbers[np.searchsorted((self.times[1:] + self.times[:-1]) / 2, times)]
