"""Slots within clips and identities through the video, from stored boxes alone."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray
from pydantic import Field

from ...extractors.tracking.assignment import Assignment
from ...extractors.tracking.linking import Method, link
from ...extractors.tracking.sightings import Sightings
from ...store.format.spec import FRAME, SLOT
from ..settings import Settings
from ..stage import Arrays, DerivedStage


class TracksSettings(Settings):
    method: Method = "adaptive"
    assignment: Assignment | None = None  # optimal, but greedy for "vgt" as in its paper
    clip_length: int = Field(4, ge=1)
    iou_weight: float = Field(1.0, ge=0, le=100)
    start_score: float = Field(0.8, ge=0, le=1)  # an identity needs one box this confident
    keep_score: float = Field(0.5, ge=0, le=1)  # and holds none below this
    max_gap: float = Field(3.0, ge=0)  # seconds for which it may go unseen


class TracksStage(DerivedStage):
    Settings = TracksSettings
    settings: TracksSettings
    axes = {"slots": (FRAME, SLOT), "ids": (FRAME, SLOT)}

    @property
    def _sources(self) -> dict[str, str]:
        """The array behind each field of `Sightings`."""
        vgt = self.settings.method == "vgt"
        return {
            **{name: f"objects/{name}" for name in ("boxes", "scores", "labels", "valid")},
            "looks": "objects/features" if vgt else "objects/descriptors",
            "numbers": "frames/index",
            "times": "frames/time",
            "shots": "shots/of_frame",
            "camera": "shots/camera",
        }

    @property
    def needs(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self._sources.values())

    def expected_bytes(self, frames: int) -> int:
        return frames * 160

    def compute(self, video: Mapping[str, NDArray[Any]]) -> Arrays:
        seen = Sightings(**{field: video[name] for field, name in self._sources.items()})
        return link(seen, **self.settings.model_dump())
