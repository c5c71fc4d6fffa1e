"""Videos whose objects have true identities, as `vidgraph.extract` stores them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import vidgraph
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stage import Arrays
from vidgraph.pipeline.stages.tracks import TracksSettings, TracksStage

from .edits import davis

# Each sequence's video, and a step that divides the one for 2 fps.
MOT = {
    "MOT16-09": ("tracking/MOT16-09.mp4", 5),
    "PETS09-S2L1": ("videos/vtest.avi", 5),
    "TUD-Stadtmitte": ("videos/TUD-Stadtmitte.mp4", 6),
}
DAVIS_STEP = 12


class Footage(NamedTuple):
    path: Path
    arrays: Arrays
    labels: list[str]
    truth: NDArray  # rows of source frame, id, x1, y1, x2, y2

    def every(self, step: int, first: int) -> "Footage":
        return self._replace(arrays={name: a[first::step] for name, a in self.arrays.items()})

    @property
    def fps(self) -> float:
        return float(1 / np.diff(self.arrays["frames/time"]).mean())

    def true_frames(self) -> list[NDArray]:
        return [self.truth[self.truth[:, 0] == n] for n in self.arrays["frames/index"]]

    def linked(self, **settings: Any) -> Arrays:
        stage = _stage(check="check/scores" in self.arrays, **settings)
        stage.runtime = Runtime({"labels": self.labels})
        return stage.compute(self.arrays)


def _stage(**settings: Any) -> TracksStage:
    return TracksStage("tracks", TracksSettings(**settings))


def _stored(
    source: Any, path: Path, step: int, check: bool = True
) -> list[tuple[Arrays, list[str]]]:
    """What linking needs of each video, and the store's labels."""
    settings = {"frames.step": step, "tracks.check": check}
    outcome = vidgraph.extract(source, path, settings=settings, only=["tracks"])
    if outcome.failures:
        raise RuntimeError(outcome.failures)
    store, needs = vidgraph.open(path), {*_stage(check=check).needs, "objects/features"}
    return [({n: store[name][n] for n in needs}, store.labels) for name in sorted(store.ids)]


def _mot_truth(data: Path, name: str) -> NDArray:
    rows = np.loadtxt(data / "tracking" / f"{name}.gt.txt", delimiter=",")
    frame, identity, x, y, width, height = rows[rows[:, 6] != 0, :6].T
    return np.stack([frame - 1, identity, x, y, x + width, y + height], 1)


def with_true_boxes(data: Path, folder: Path, name: str, step: int) -> Footage:
    video, manifest = data / MOT[name][0], folder / f"{name}.jsonl"
    boxes = data / "tracking" / f"{name}.gt.txt"
    manifest.write_text(json.dumps({"path": str(video), "boxes": str(boxes)}))
    (stored,) = _stored(manifest, folder / f"{name}-true.zarr", step, check=False)
    return Footage(video, *stored, _mot_truth(data, name))


def detected_people(data: Path, folder: Path, name: str) -> Footage:
    video, step = MOT[name]
    (stored,) = _stored(data / video, folder / f"{name}.zarr", step)
    return Footage(data / video, *stored, _mot_truth(data, name))


def detected_davis(data: Path, folder: Path) -> list[Footage]:
    """Each shot has one object: the box round its mask."""
    shots, found = davis(data), []
    for shot, stored in zip(shots, _stored(shots, folder / "DAVIS.zarr", DAVIS_STEP), strict=True):
        masks = sorted((data / "davis" / "Annotations" / "480p" / shot.name).iterdir())
        boxes = {n: Image.open(masks[n]).convert("L").getbbox() for n in stored[0]["frames/index"]}
        truth = np.array([(n, 0, *box) for n, box in boxes.items() if box], float)
        found.append(Footage(shot, *stored, truth))
    return found
