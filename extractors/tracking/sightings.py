"""The boxes that linking works on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Sightings:
    """N slots in each of T frames."""

    boxes: NDArray  # (T, N, 4) xyxy in pixels
    scores: NDArray  # (T, N)
    labels: NDArray  # (T, N)
    valid: NDArray  # (T, N)
    looks: NDArray  # (T, N, d): descriptors, or RoI features for the VGT rule
    numbers: NDArray  # (T,) source frame numbers, in order; they repeat in a short video
    times: NDArray  # (T,) seconds
    shots: NDArray  # (T,) the shot of each frame
    camera: NDArray  # (T, 3), as `boxes.stabilise` takes it

    @cached_property
    def steps(self) -> NDArray:
        """(T,): the frames numbered from 0, a repeated frame keeping its number."""
        return np.r_[0, np.cumsum(np.diff(self.numbers) != 0)]
