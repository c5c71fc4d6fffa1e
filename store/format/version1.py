"""Reading what format 1 wrote, as if format 2 had. Its parts stay until they are compacted."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...redaction import redact
from .encoding import Layout
from .files import Folder
from .parts import FILES, FOOTAGE, HEAD, PROVENANCE, Ints, Part
from .spec import FRAME, FRAMES, SLOT, StageSpec, place_of

_WITH_FRAMES = 4  # a column that format 2 does without


def spec_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    """What a stage's record left unsaid."""
    exact = record["settings"].get("model") == "detectron2"
    hints = {"masks": {"whole_pixels": False}} if exact else {}
    return {
        "lineage": record["edition"],
        "needs": sorted(record["inputs"]),
        "shared": bool(record["tables"]),
        "hints": hints,
    }


class Part1(Part):
    """Its `footage` is the etag that the file had."""

    def __init__(
        self, folder: Folder, path: str, marker: Mapping[str, Any], spec: StageSpec | None
    ) -> None:
        blocks = [len(HEAD) + 1, *[3] * len(marker["arrays"])]
        super().__init__(folder, path, {**marker, "blocks": blocks})
        self._imported = bool(spec and spec.imported)

    def head(self) -> Ints:
        head = np.delete(self.block(0), _WITH_FRAMES, axis=0)
        if self.stage == FRAMES:
            head[PROVENANCE] = head[FOOTAGE]
        return head

    def came_with_frames(self) -> NDArray[np.bool_]:
        """Format 1 committed stage by stage, `frames` last and with the same time as these rows."""
        return np.asarray(self.block(0)[_WITH_FRAMES] != 0)

    def axes(self, name: str) -> tuple[str, ...]:
        match "" if self._imported else self.stage.partition("_")[0], name:
            case ("objects", _) | ("tracks", "ids" | "slots"):
                return FRAME, SLOT
            case ("frames", "index" | "time") | ("shots", "of_frame" | "camera"):
                return (FRAME,)
            case "appearance" | "motion", _:
                return (FRAME,)
        return ()

    def read_notes(self) -> list[Any]:
        notes = super().read_notes()
        return [[redact(item) if type(item) is str else item for item in note] for note in notes]


def files_of(part: Part) -> Ints:
    """The columns FILES. Format 1 lists its videos only in `frames`, which tells two of them."""
    if part.stage != FRAMES:
        return part.files()
    files = np.zeros((len(FILES), part.rows), np.int64)
    files[FILES.index("etag")] = part.head()[FOOTAGE]
    files[FILES.index("place")] = [place_of(note) for note in part.read_notes()]
    return files


def with_dimension_names(table: Layout) -> Layout:
    """A table's zarr.json gains them in a compaction, while its stage's record stays as it is."""
    return table._replace(axes=table.axes or ())
