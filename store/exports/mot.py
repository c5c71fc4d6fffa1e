"""Tracks as MOTChallenge results, one text file a video."""

from collections.abc import Iterable

import numpy as np

from ..reader import Record
from .output import Output

_LINE = "%d,%d,%.2f,%.2f,%.2f,%.2f,%.4f,-1,-1,-1\n"


def write(records: Iterable[Record], output: Output) -> None:
    """Lines are `frame,id,left,top,width,height,score,-1,-1,-1`; frames and ids count from 1."""
    for record in records:
        index, ids = record["frames/index"], record["tracks/ids"]
        first_showing = np.r_[True, np.diff(index) != 0]  # A short video repeats frames.
        t, slot = np.nonzero((ids >= 0) & first_showing[:, None])
        boxes, scores = record["objects/boxes"][t, slot], record["objects/scores"][t, slot]
        sides = boxes[:, 2:] - boxes[:, :2]
        rows = np.column_stack([index[t] + 1, ids[t, slot] + 1, boxes[:, :2], sides, scores])
        ordered = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
        text = _LINE * len(rows) % tuple(ordered.ravel().tolist())
        output.path(f"{output.name(record.id)}.txt").write_text(text)
