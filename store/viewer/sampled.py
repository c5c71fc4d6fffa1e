"""A video's sampled frames, and what was found in each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError
from ..format.spec import FRAMES, SAMPLE
from ..maintenance.summary import CONFIDENT
from ..reader import Record
from ..spans import stretches
from .pictures import mask_url

Json = dict[str, Any]


def spread(count: int, most: int) -> NDArray[np.int64]:
    """At most so many of `count` positions, evenly from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


class Sampled:
    """The frames that the detector saw, or else those of `frames`, or else any stage's own."""

    def __init__(self, record: Record) -> None:
        stages = dict.fromkeys(["objects", FRAMES, *record.store.stages])
        having = [s for s in stages if _is_sampling(record, s)]
        if not having:
            raise StoreError(f"video {record.id!r} has no sampled frames yet: finish extracting")
        self.record, self.source = record, record.source
        self.index, self.times = record[f"{having[0]}/index"], record[f"{having[0]}/time"]
        # A short video repeats frames, and clips may overlap.
        self.distinct = np.unique(self.index, return_index=True)[1]
        self.row_of = {int(self.index[row]): int(row) for row in self.distinct}
        self.size = record["frames/size"].tolist() if "frames/size" in record else [640, 360]
        known = np.hstack([(record[f"{s}/index"], record[f"{s}/time"]) for s in having])
        self._known = known[:, np.unique(known[0], return_index=True)[1]]
        numbers, times = self._known
        if self.source.duration:
            self.period = self.source.duration / self.source.frames
        else:
            self.period = np.ptp(times) / np.ptp(numbers) if np.ptp(times) else 0.04
        self.shots = record.get("shots/start", record.get("keyframes/shots", self.index[:0]))
        lead = (times[0] - (self.source.start or 0)) / self.period
        self.first = int(self.shots[0] if len(self.shots) else max(0, numbers[0] - round(lead)))
        self.last = int(max(self.first + self.source.frames - 1, numbers[-1]))

    def time_of(self, numbers: Any) -> NDArray[np.float64]:
        """Exact for stored frames; between and beyond them, at an even rate."""
        known, times = self._known
        beyond = numbers - np.clip(numbers, known[0], known[-1])
        return (np.interp(numbers, known, times) + beyond * self.period).clip(min=0)

    def number_at(self, time: float) -> int:
        known, times = self._known
        beyond = (time - np.clip(time, times[0], times[-1])) / self.period
        return int(np.clip(round(np.interp(time, times, known) + beyond), self.first, self.last))

    def stretches(self, index: NDArray[Any], times: NDArray[Any]) -> NDArray[Any]:
        """(T, 2): the seconds that each of these frames stands for."""
        shots = self.shots if len(self.shots) else np.array([min(self.first, index.min())])
        return stretches(index, times, shots, self.source)

    def objects(self, rows: Sequence[int]) -> list[list[Json]]:
        """Each row's boxes, xyxy in pixels. `sure` ones are drawn unless all are asked for."""
        record = self.record
        if "objects/boxes" not in record:
            return [[] for _ in rows]
        boxes, scores, labels, valid = (
            record[f"objects/{name}"] for name in ("boxes", "scores", "labels", "valid")
        )
        masks, tracks = record.get("objects/masks"), np.full(valid.shape, -1)
        sure = scores >= CONFIDENT
        if "tracks/ids" in record:  # One name for a track, as in the scene graph.
            tracks, labels = record["tracks/ids"], labels.copy()
            sure = tracks >= 0
            labels[sure] = record["tracks/labels"][tracks[sure]]
        return [
            [
                {
                    "slot": slot,
                    "track": int(tracks[t, slot]),
                    "sure": bool(sure[t, slot]),
                    "label": record.store.labels[labels[t, slot]],
                    "score": round(float(scores[t, slot]), 2),
                    "box": [round(side, 1) for side in boxes[t, slot].tolist()],
                }
                | ({} if masks is None or not sure[t, slot] else {"mask": mask_url(masks[t, slot])})
                for slot in np.flatnonzero(valid[t]).tolist()
            ]
            for t in rows
        ]

    def edges(self, rows: Sequence[int]) -> list[list[tuple[int, str, int, float]]]:
        """Each row's subject track, predicate, object track and score, best first."""
        record = self.record
        if "graph/edges" not in record:
            return [[] for _ in rows]
        scores, tracks = record["graph/scores"], record["tracks/ids"]
        order, names = np.argsort(-scores, kind="stable"), record.store.predicates
        edges, scores = record["graph/edges"][order], scores[order]
        return [
            [
                (int(tracks[t, s]), names[p], int(tracks[t, o]), round(score, 2))
                for (t, s, p, o), score in zip(
                    edges[here].tolist(), scores[here].tolist(), strict=True
                )
            ]
            for here in (edges[:, 0] == row for row in rows)
        ]


def _is_sampling(record: Record, stage: str) -> bool:
    """Whether a stage has frames of its own. A user's `index` and `time` may be anything else."""
    if f"{stage}/time" not in record or f"{stage}/index" not in record:
        return False
    return stage in (FRAMES, "keyframes") or record.axes(f"{stage}/time") == (SAMPLE,)
