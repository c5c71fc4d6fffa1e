"""Boxes that users bring in MOTChallenge text files."""

import csv
import re
from collections import Counter, defaultdict
from os import PathLike

import numpy as np
from numpy.typing import NDArray

from .errors import ManifestError
from .formats.table import column_key
from .locations import read_text

Boxes = dict[int, NDArray[np.float32]]

_FIELDS = "frame, id, left, top, width, height and perhaps a score"
_PLACES: tuple[int, ...] = 0, 2, 3, 4, 5, 6
_BOX = "(?:bb|bbox|box)?"
_HEADINGS = (
    "frame(?:id|idx|index|no|num|number)?",
    f"{_BOX}(?:left|x|x1|xmin)",
    f"{_BOX}(?:top|y|y1|ymin)",
    f"{_BOX}(?:width|w)",
    f"{_BOX}(?:height|h)",
    "score|conf|confidence",
)
_OTHER_LAYOUT = re.compile(f"{_BOX}(?:right|x2|xmax|xbr|cx|xc|.*cent(?:er|re).*)")
_LARGEST = 1e9


def read_boxes(path: str | PathLike[str]) -> Boxes:
    """Source frame number, from 0 -> (k, 5) float32: xyxy in pixels and a score, in file order.

    A line is `frame, id, left, top, width, height[, score, ...]`, with frames counted from 1.
    A score of 0 marks a box to ignore, as in ground truth; -1, or none, stands for 1.
    """
    frames, widths = defaultdict(list), Counter[int]()
    lines = read_text(str(path)).splitlines()
    # A title or a header comes before the first line that starts with a number.
    first = next((i for i, line in enumerate(lines) if re.match(r"""[\s",;]*-?\.?\d""", line)), 0)
    number, line, places = 0, "", _PLACES
    try:
        for number, line in enumerate(lines, 1):
            cells = _cells(line)
            if number <= first:
                places = _places_in(cells) or places
            elif any(cells) and not cells[0].startswith("#") and line not in lines[:first]:
                if ";" not in line and len(cells) > 6:
                    widths[len(cells)] += 1
                    if len(widths) > 1:  # as a thousands separator would make it
                        raise ValueError("not as many cells as the lines above")
                frame, box = _box(cells, places)
                if box:
                    frames[frame].append(box)
    except (ValueError, csv.Error) as error:
        raise ManifestError(f"{path}, line {number}: {error}, in {line[:80]!r}") from None
    if not frames:
        raise ManifestError(f"{path}: it holds no box; leave the cell empty to have them detected")
    boxes = {frame: np.array(rows, np.float32) for frame, rows in sorted(frames.items())}
    if all((rows[:, 2:4] - rows[:, :2]).max() <= 1.001 for rows in boxes.values()):
        raise ManifestError(f"{path}: no box is over 1 wide or high; give pixels, not fractions")
    return boxes


def _cells(line: str) -> list[str]:
    delimiter = next((each for each in ";\t|," if each in line), " ")
    row = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True), [])
    if delimiter == "\t" and '"' not in line:
        row = re.split(r",?\s+", line.strip())
    cells = [cell.strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    if delimiter == "," and any(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in cells[:6]):
        raise ValueError("a comma could mark thousands or decimals")
    # Spreadsheets that separate with semicolons write decimal commas.
    return [cell.replace(",", ".") for cell in cells]


def _places_in(header: list[str]) -> tuple[int, ...] | None:
    """Where a header has the frame, the box and the score, if it names them."""
    keys = [column_key(cell) for cell in header]
    places = [
        next((at for at, key in enumerate(keys) if re.fullmatch(name, key)), -1)
        for name in _HEADINGS
    ]
    if min(places[:5]) >= 0:
        return *places[:5], places[5] if places[5] >= 0 else len(keys)
    if len(keys) > 4 and any(map(_OTHER_LAYOUT.fullmatch, keys)):
        raise ValueError(f"expected {_FIELDS}")
    return None


def _box(cells: list[str], places: tuple[int, ...]) -> tuple[int, tuple[float, ...]]:
    """A line's frame from 0, and its box unless that is to be ignored."""
    try:
        frame, left, top, width, height = (float(cells[at]) for at in places[:5])
        score = float(cells[places[5]] or 1) if len(cells) > places[5] else 1.0
        numbers = frame, left, top, width, height, score
        if not (all(abs(number) < _LARGEST for number in numbers) and frame.is_integer()):
            raise ValueError
    except (ValueError, IndexError):
        raise ValueError(f"expected {_FIELDS}") from None
    if frame < 1:
        raise ValueError("MOTChallenge files count frames from 1")
    if width < 0 or height < 0:
        raise ValueError("the width or height is negative")
    box = left, top, left + width, top + height, 1.0 if score == -1 else score
    return int(frame) - 1, box if score and width and height else ()


def check_boxes(
    path: str, boxes: Boxes, size: tuple[int, int], segment: NDArray[np.int64], count: int
) -> None:
    """Refuse boxes that cannot be those of a file of `count` frames of this width and height."""
    if (last := max(boxes)) >= (count := max(count, int(segment[-1]) + 1)):
        raise ManifestError(f"{path}: it has a box in frame {last + 1}, of a video of {count}")
    if last < min(segment[0], len(segment)):
        raise ManifestError(
            f"{path}: its boxes end before frame {segment[0] + 1}, where the segment begins; "
            "count frames from the file's start"
        )
    corners = np.concatenate(list(boxes.values()))[:, :4]
    sides, centres = corners[:, 2:] - corners[:, :2], (corners[:, 2:] + corners[:, :2]) / 2
    beyond = np.maximum(-centres, centres - size)
    outside = (beyond > 0).any(1)
    # Ground truth follows an object a little way out of the picture.
    if outside.mean() > 0.25 or (beyond > 2 * sides).any():
        worst = corners[(beyond / np.maximum(sides, 1e-3)).max(1).argmax()]
        raise ManifestError(
            f"{path}: {outside.sum():,} of its {len(corners):,} boxes lie outside the frame of "
            f"{size[0]} x {size[1]}, such as that at {worst[0]:g}, {worst[1]:g}; give pixels of "
            "the frame as it is displayed"
        )
