"""What a store records about a stage and about a video's source."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

FRAMES = "frames"


@dataclass(frozen=True)
class StageSpec:
    """Everything that decides a stage's output, apart from the video."""

    name: str
    settings: dict[str, Any] = field(default_factory=dict)  # JSON
    weights: dict[str, str] = field(default_factory=dict)  # a hash of each weights file
    needs: tuple[str, ...] = ()  # stage names; `frames` goes without saying
    vocabulary: dict[str, list[str]] = field(default_factory=dict)
    imported: bool = False  # made elsewhere, so it does not depend on which frames were sampled

    @property
    def inputs(self) -> list[str]:
        """The stages that this one is computed from, sorted."""
        if self.imported or self.name == FRAMES:
            return []
        return sorted({FRAMES, *self.needs})


class Source(NamedTuple):
    """Where a video came from. `start`, `end` and `duration` are seconds."""

    path: str
    start: float | None
    end: float | None
    boxes: str | None
    decoder: str
    frames: int
    duration: float
