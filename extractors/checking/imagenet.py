"""Which of ImageNet's classes speak for which of a detector's labels."""

import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..objects.labels import coco_name


@cache
def table() -> dict[str, dict[str, str]]:
    """The classes of each COCO name, under "is" or under "suggests"."""
    return tomllib.loads(Path(__file__).with_name("imagenet.toml").read_text())


def listed_for(label: str) -> list[str]:
    """Nothing if ImageNet has no say on the label."""
    names = (table()["is"] | table()["suggests"]).get(coco_name(label))
    return names.split(", ") if names else []


def support(classes: Sequence[str], labels: Sequence[str]) -> NDArray[np.float32]:
    """(classes, labels): 1 where the table lists the class for the label."""
    first = np.array([name.partition(",")[0].strip() for name in classes])
    matrix = np.zeros((len(classes), len(labels)), np.float32)
    for column, label in enumerate(labels):
        for entry in listed_for(label):
            ends = [np.flatnonzero(first == name) for name in entry.split("..")]
            if not all(map(len, ends)):
                raise ValueError(f"its classes are not ImageNet's, as it lacks {entry!r}")
            matrix[ends[0] if len(ends) == 1 else slice(ends[0][0], ends[1][0] + 1), column] = 1
    return matrix
