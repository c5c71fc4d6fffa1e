"""What a store records about a stage and about a video's source."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...redaction import redact
from .encoding import hash64

FRAMES = "frames"
# The names of an array's first axes that readers know: a row of `frames/index`, a row of the
# `index` of a stage that has its own sampling, and a box in either.
FRAME, SAMPLE, SLOT = "frame", "sample", "slot"


@dataclass(frozen=True)
class StageSpec:
    """Everything that decides a stage's output, apart from the video."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)  # JSON
    weights: dict[str, str] = field(default_factory=dict)  # a hash of each file, by its setting
    needs: tuple[str, ...] = ()  # the stages that it is computed from, sorted
    vocabulary: dict[str, list[str]] = field(default_factory=dict, repr=False)
    revision: int = 1  # of its algorithm
    imported: bool = False  # made elsewhere, so no run can compute it
    shared: bool = False  # its arrays are tables of the whole store
    # What a reader must know to interpret its arrays. It follows from the settings.
    hints: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)
    # Where the files that settings name were last seen. They count by content, so they may move.
    paths: dict[str, str] = field(default_factory=dict, compare=False, repr=False)


def differences(old: StageSpec, new: StageSpec) -> list[tuple[str, ...]]:
    """Each key in which two specs of a stage differ, with both values as text."""
    found: list[tuple[str, ...]] = []
    if old.revision != new.revision:
        found.append((f"the revision of {new.name}", str(old.revision), str(new.revision)))
    for key in dict.fromkeys([*new.settings, *old.settings]):
        values = old.settings.get(key), new.settings.get(key)
        if values[0] != values[1] and not _is_same(old, new, key):
            found.append((key if key == "precision" else f"{new.name}.{key}", *map(repr, values)))
    if not found:
        for key in sorted(old.weights.keys() & new.weights.keys()):
            if old.weights[key] != new.weights[key]:
                hashes = (f"a file with the hash {spec.weights[key][:12]}" for spec in (old, new))
                found.append((f"{new.name}.{key}", *hashes))
    if not found and old.needs != new.needs:
        found.append((f"what {new.name} needs", *(repr(list(spec.needs)) for spec in (old, new))))
    return found


def _is_same(old: StageSpec, new: StageSpec, key: str) -> bool:
    if key in old.paths and old.paths[key] == new.settings.get(key):
        return True
    if key == "kind":  # a class may move from a script into a module
        kinds = [str(spec.settings.get(key)).split(":") for spec in (old, new)]
        return "__main__" in (kinds[0][0], kinds[1][0]) and kinds[0][1:] == kinds[1][1:]
    if key == "model" and (key in old.weights) != (key in new.weights):
        key = "weights"  # format 1 has no hash of a model's config
    return key in old.weights and old.weights[key] == new.weights.get(key)


class Source(NamedTuple):
    """Where a video came from. `start`, `end` and `duration` are seconds.

    The last three come from the `frames` stage, and are blank while the video lacks it.
    """

    path: str
    start: float | None = None
    end: float | None = None
    boxes: str | None = None
    decoder: str = ""
    frames: int = 0
    duration: float = 0.0

    def __str__(self) -> str:
        until = "its end" if self.end is None else f"{self.end:g} s"
        segment = f" from {self.start or 0:g} s to {until}" if self.start or self.end else ""
        return redact(self.path) + segment

    def redacted(self) -> "Source":
        return self._replace(path=redact(self.path), boxes=self.boxes and redact(self.boxes))


class Fingerprint(NamedTuple):
    """What tells one state of a video's files from another. 0 stands for unknown."""

    etag: int = 0  # of sizes and times, which only save reading the files again
    size: int = 0  # bytes of the video
    content: int = 0  # a hash of them
    boxes: int = 0  # a hash of the boxes file

    def footage(self, start: float | None, end: float | None) -> int:
        """What a video is: its content, its segment and any boxes that came with it."""
        return hash64(f"{self.content} {float(start or 0)} {end and float(end)} {self.boxes}")


def place_of(source: Sequence[Any]) -> int:
    """A hash of a source's path, start, end and boxes file, to compare a million of them."""
    path, start, end, boxes = source[:4]
    return hash64(f"{redact(path)} {float(start or 0)} {end and float(end)} {redact(boxes or '')}")
