"""The boxes that linking works on."""

from dataclasses import dataclass

from numpy.typing import NDArray


@dataclass(frozen=True)
class Sightings:
    """N slots in each of T frames."""

    boxes: NDArray  # (T, N, 4) xyxy in pixels
    scores: NDArray  # (T, N)
    labels: NDArray  # (T, N)
    valid: NDArray  # (T, N)
    looks: NDArray  # (T, N, d): descriptors, or RoI features for the VGT rule
    times: NDArray  # (T,) seconds
    shots: NDArray  # (T,) the shot of each frame
    camera: NDArray  # (T, 3), as `boxes.stabilise` takes it
