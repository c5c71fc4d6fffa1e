"""Slots within clips and identities through the video, from stored arrays alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...extractors.checking.confidence import Verdicts, judge
from ...extractors.tracking.assignment import Assignment
from ...extractors.tracking.credibility import only_tracks
from ...extractors.tracking.linking import Method, link
from ...extractors.tracking.sightings import Sightings
from ...store.format.spec import FRAME, SLOT
from ..settings import Settings
from ..stage import Arrays, DerivedStage
from .objects import comparable_scores

_VERDICTS = tuple(f"check/{name}" for name in Verdicts._fields)


class TracksSettings(Settings):
    formerly = {"check": False}

    method: Method = "adaptive"
    assignment: Assignment | None = None  # optimal, but greedy for "vgt" as in its paper
    clip_length: int = Field(4, ge=1)
    iou_weight: float = Field(1.0, ge=0, le=100)
    start_score: float = Field(0.8, ge=0, le=1)  # an identity needs one box this confident
    keep_score: float = Field(0.5, ge=0, le=1)  # and holds none below this
    max_gap: float = Field(3.0, ge=0)  # seconds for which it may go unseen
    check: bool = True  # whether the `check` stage has a say
    min_confidence: float = Field(0.5, ge=0, le=1)  # if so, less likely tracks are dropped


class TracksStage(DerivedStage):
    revision = 2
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
        return *self._sources.values(), *(_VERDICTS if self.settings.check else ())

    def expected_bytes(self, frames: int) -> int:
        return frames * 160

    def compute(self, video: Mapping[str, NDArray[Any]]) -> Arrays:
        settings = self.settings
        arrays = {field: video[name] for field, name in self._sources.items()}
        arrays["scores"] = comparable_scores(self, arrays["scores"], arrays["labels"])
        seen = Sightings(**arrays)
        linked = link(seen, **settings.model_dump(exclude={"check", "min_confidence"}))
        verdicts = Verdicts(*(video[name] for name in _VERDICTS)) if settings.check else None
        labels, scores, known = judge(seen, linked["ids"], linked["labels"], self.labels, verdicts)
        kept = np.flatnonzero(~(settings.check & known & (scores < settings.min_confidence)))
        ids = only_tracks(linked["ids"], kept)
        return linked | {"ids": ids, "labels": labels[kept], "scores": scores[kept]}
