"""Boxes that users bring in MOTChallenge text files."""

import math
import re
from collections import defaultdict
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from .errors import ManifestError
from .locations import read_text


def read_boxes(path: str | PathLike[str]) -> dict[int, NDArray[np.float32]]:
    """Source frame number, from 0 -> (k, 5) float32: xyxy in pixels and a score, in file order.

    A line is `frame, id, left, top, width, height[, score, ...]`, with frames counted from 1.
    A score of 0 marks a box to ignore, as in ground truth; -1, or none, stands for 1.
    """
    frames = defaultdict(list)
    lines = read_text(str(path)).splitlines()
    # A title or a header comes before the first line that starts with a number.
    first = next((i for i, line in enumerate(lines) if re.match(r'[\s"]*-?\d', line)), 0)
    for number, line in enumerate(lines[first:], first + 1):
        cells = _cells(line)
        if not any(cells) or cells[0].startswith("#"):
            continue
        try:
            frame, left, top, width, height = map(float, cells[:1] + cells[2:6])
            score = float(cells[6]) if len(cells) > 6 and cells[6] else 1.0
            if not (math.isfinite(left + top + width + height + score) and frame.is_integer()):
                raise ValueError
        except ValueError:
            raise ManifestError(
                f"{path}, line {number}: expected frame, id, left, top, width, height and perhaps "
                f"a score, not {line[:80]!r}"
            ) from None
        if frame < 1:
            raise ManifestError(
                f"{path}, line {number}: frame {frame:g}; MOTChallenge files count frames from 1"
            )
        if width < 0 or height < 0:
            raise ManifestError(f"{path}, line {number}: the width or height is negative")
        if score and width and height:
            box = left, top, left + width, top + height, 1.0 if score == -1 else score
            frames[int(frame) - 1].append(box)
    return {frame: np.array(boxes, np.float32) for frame, boxes in sorted(frames.items())}


def _cells(line: str) -> list[str]:
    if ";" in line:  # Spreadsheets that separate with semicolons write decimal commas.
        line = line.replace(",", ".")
    return re.split(r"\s*[,;]\s*|\s+", line.replace('"', "").strip())
