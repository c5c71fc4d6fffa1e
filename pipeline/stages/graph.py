"""A scene graph for each sampled frame and its spans over tracks, from stored arrays alone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...extractors.checking.confidence import UNCHECKED, mean_scores
from ...extractors.graphs.model import VCOCO, load_model
from ...extractors.graphs.scene import NEIGHBOURS, GraphBuilder
from ...extractors.graphs.spans import spans
from ...extractors.runtime.weights import local_file
from ..settings import Settings
from ..stage import Arrays, DerivedStage


class GraphSettings(Settings):
    model: str = "vcoco"  # or a file from `vidgraph train-predicates`
    threshold: float | None = Field(None, ge=0, le=1)  # of learned predicates; default: the model's
    neighbours: int = Field(NEIGHBOURS, ge=0)  # nearest objects that get spatial and motion edges


class GraphStage(DerivedStage):
    revision = 2
    Settings = GraphSettings
    settings: GraphSettings
    needs = (
        *("frames/time", "frames/size", "shots/camera"),
        *("objects/boxes", "tracks/ids", "tracks/labels"),
    )
    wants = "tracks/scores", "check/scores"

    def expected_bytes(self, frames: int) -> int:
        return frames * 400

    def _file(self) -> Path:
        return VCOCO if self.settings.model == "vcoco" else local_file(self.settings.model)

    def _load(self) -> GraphBuilder:
        settings = self.settings
        return GraphBuilder(load_model(self._file()), settings.threshold, settings.neighbours)

    def files(self) -> dict[str, Path]:
        return {"model": self._file()}

    def vocabulary(self) -> dict[str, list[str]]:
        return {"predicates": self._load().predicates}

    def setup(self) -> None:
        self._builder = self._load()

    def compute(self, video: Mapping[str, NDArray[Any]]) -> Arrays:
        times, size, camera, boxes, ids, labels = (video[name] for name in self.needs)
        names = [self.labels[label] for label in labels]
        # Tracks of the first revision have no scores, and tracks need not have been checked.
        chances = video.get("tracks/scores", np.ones(len(labels)))
        verdicts = video.get("check/scores", np.full(ids.shape, UNCHECKED))
        checked = mean_scores(verdicts, ids, len(labels))
        edges, scores = self._builder.video(
            boxes, ids, names, chances, checked, times, camera, size
        )
        joined, means = spans(edges, scores, ids, times)
        return {"edges": edges, "scores": scores, "spans": joined, "span_scores": means}
