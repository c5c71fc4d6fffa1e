"""Reading a relations file: the labelled images that a predicate model learns from."""

from pathlib import Path
from typing import Annotated, NamedTuple

import fsspec
import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, FiniteFloat, NonNegativeInt, StringConstraints, ValidationError

from ..errors import ModelError

_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Scene(NamedTuple):
    boxes: NDArray[np.float64]  # (n, 4) xyxy
    labels: list[str]
    relations: list[tuple[int, str, int]]  # subject and object are positions in `boxes`


class _Object(BaseModel):
    label: _Name
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class _Line(BaseModel):
    objects: list[_Object]
    relations: list[tuple[NonNegativeInt, _Name, NonNegativeInt]]


def read_relations(path: str | Path) -> list[Scene]:
    """One image a line of a JSON Lines file, which may be compressed."""
    try:
        with fsspec.open(str(path), "rt", compression="infer", encoding="utf-8-sig") as file:
            lines = list(file)
    except (OSError, EOFError, UnicodeError) as error:
        raise ModelError(f"{path} cannot be read as UTF-8 JSON Lines: {error}") from error
    scenes = [_scene(line, f"{path}, line {n}") for n, line in enumerate(lines, 1) if line.strip()]
    if not any(scene.relations for scene in scenes):
        raise ModelError(f"{path} holds no relations")
    return scenes


def _scene(text: str, place: str) -> Scene:
    try:
        line = _Line.model_validate_json(text)
    except ValidationError as error:
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"])) or "one JSON object a line is expected"
        raise ModelError(f"{place}: {field}: {fault['msg']}") from error
    boxes = np.array([item.box for item in line.objects]).reshape(-1, 4)
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise ModelError(f"{place}: a box ends before it starts; boxes are [x1, y1, x2, y2]")
    if any(max(subject, target) >= len(boxes) for subject, _, target in line.relations):
        raise ModelError(f"{place}: a relation points past the {len(boxes)} objects (count from 0)")
    return Scene(boxes, [item.label for item in line.objects], line.relations)
