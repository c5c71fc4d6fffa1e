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
    numbers: NDArray  # (T,) source frame numbers; they may repeat, and step back between clips
    times: NDArray  # (T,) seconds
    shots: NDArray  # (T,) the shot of each frame
    camera: NDArray  # (T, 3), as `boxes.stabilise` takes it

    @cached_property
    def steps(self) -> NDArray:
        """(T,): each frame's place among the distinct frames, in order of time."""
        return np.unique(self.numbers, return_inverse=True)[1]

    @cached_property
    def distinct(self) -> NDArray:
        """The first t of each distinct frame, in order of time. A repeat is no new evidence."""
        return np.unique(self.numbers, return_index=True)[1]
