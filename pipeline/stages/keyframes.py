"""The keyframes stage: a few frames from the whole video, with their features."""

from __future__ import annotations

from typing import Self, get_args

from pydantic import Field, field_validator, model_validator

from ...extractors.keyframes.candidates import Candidates, propose
from ...extractors.keyframes.selection import Method, select
from ..stage import Arrays, Video
from ..video.timeline import Numbers
from .appearance import AppearanceSettings, AppearanceStage


class KeyframesSettings(AppearanceSettings):
    alternatives = ("count", "share")

    methods: list[Method] = Field(default=["shot", "coverage"], min_length=1)
    count: int | None = Field(default=None, ge=1)  # at most so many keyframes
    share: float | None = Field(default=None, gt=0, le=1)  # or this share of the sampled frames

    @field_validator("methods")
    @classmethod
    def _in_order(cls, methods: list[Method]) -> list[Method]:
        """The order means nothing, so it must not make two recipes differ."""
        return [method for method in get_args(Method) if method in methods]

    @model_validator(mode="after")
    def _one_budget(self) -> Self:
        if self.count and self.share:
            raise ValueError("give the budget as count or as share, not both")
        return self


class KeyframesStage(AppearanceStage):
    revision = 2
    Settings = KeyframesSettings
    settings: KeyframesSettings
    scans = True

    def _budget(self, sampled: int) -> int | None:
        share = self.settings.share
        return max(1, round(share * sampled)) if share else self.settings.count

    def expected_bytes(self, frames: int) -> int:
        return super().expected_bytes(self._budget(frames) or 8)

    def axes_of(self, name: str) -> tuple[str, ...]:
        return ()

    def _candidates(self, video: Video) -> Candidates:
        scan, sampled = video.scan, video.sample(self.sampling)
        budget = self._budget(len(sampled))
        seconds = len(scan.clear) / scan.rate
        # Each candidate costs a pass of the network, unless it is a sampled frame too.
        limit = 4 * budget + 16 if budget else 2 * len(scan.starts) + 4 + round(seconds / 4)
        return propose(scan, limit, sampled - video.timeline.numbers[0])

    def select(self, video: Video) -> Numbers:
        return video.timeline.numbers[self._candidates(video).rows]

    def finish(self, video: Video, gathered: Arrays) -> Arrays:
        timeline, candidates = video.timeline, self._candidates(video)
        numbers = timeline.numbers[candidates.rows]
        features = gathered["features"]
        budget = self._budget(len(video.sample(self.sampling)))
        chosen = select(candidates, features, self.settings.methods, budget)
        return {
            "shots": timeline.numbers[video.scan.starts],
            "index": numbers[chosen],
            "time": timeline.time_of(numbers[chosen]),
            "features": features[chosen],
        }
