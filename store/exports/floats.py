"""Stored features as the float32 that trainers read."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_float32(array: NDArray[Any]) -> NDArray[np.float32]:
    """Exact for finite values, and a store has no others.

    NumPy converts float16 a value at a time, which takes longer than all the rest of an export.
    """
    if array.dtype != np.float16:
        return array.astype(np.float32, copy=False)
    bits = array.view(np.int16).astype(np.int32)
    bits <<= 13  # mantissa and exponent into their places
    bits &= ~0x70000000  # the copies of the sign, above the exponent
    values = bits.view(np.float32)
    values *= np.float32(2.0 ** (127 - 15))  # from one exponent's bias to the other's
    return values
