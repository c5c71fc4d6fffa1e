"""The type in which features are stored."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..stage import Precision

if TYPE_CHECKING:
    from torch import Tensor


def stored(features: Tensor, precision: Precision) -> Tensor:
    """A value that overflows is no longer finite, and so fails its video."""
    return features.float() if precision == "float32" else features.half()


def feature_bytes(width: int, precision: Precision) -> int:
    return width * (4 if precision == "float32" else 2)
