"""A scene graph for each sampled frame and its spans over tracks, from stored boxes alone."""

from pathlib import Path

from pydantic import Field

from ...extractors.graphs.model import VCOCO, load_model
from ...extractors.graphs.scene import NEIGHBOURS, GraphBuilder
from ...extractors.graphs.spans import spans
from ...extractors.runtime.weights import local_file
from ..stage import Arrays, Runtime, Settings, Stage, Video


class GraphSettings(Settings):
    model: str = "vcoco"  # or a file from `vidgraph train-predicates`
    threshold: float | None = Field(None, ge=0, le=1)  # of learned predicates; default: the model's
    neighbours: int = Field(NEIGHBOURS, ge=0)  # nearest objects that get spatial and motion edges


class GraphStage(Stage[GraphSettings]):
    Settings = GraphSettings

    @property
    def needs(self) -> tuple[str, ...]:
        frames = ("frames/time", "frames/size", "shots/camera")
        return (*frames, "objects/boxes", "tracks/ids", "tracks/labels")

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

    def setup(self, runtime: Runtime) -> None:
        self._builder = self._load()
        self._labels = runtime.vocabulary["labels"]

    def finish(self, video: Video) -> Arrays:
        times, size, camera, boxes, ids, labels = (video.arrays[name] for name in self.needs)
        names = [self._labels[label] for label in labels]
        edges, scores = self._builder.video(boxes, ids, names, times, camera, size)
        joined, means = spans(edges, scores, ids, times)
        return {"edges": edges, "scores": scores, "spans": joined, "span_scores": means}
