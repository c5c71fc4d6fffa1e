"""The type in which features are stored."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..stage import Precision


def stored(features: NDArray[Any], precision: Precision) -> NDArray[Any]:
    with np.errstate(over="ignore"):  # a value that is not finite fails its video
        return features.astype(np.float32 if precision == "float32" else np.float16)


def feature_bytes(width: int, precision: Precision) -> int:
    return stored(np.zeros(width), precision).nbytes
