"""A video's detections, tracks, relations and spans as tables: for pandas, and for Parquet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .errors import StoreError

if TYPE_CHECKING:
    from .reader import Record, Store

Columns = dict[str, Any]
# Each table, with the array that a video needs for it.
TABLES = {
    "detections": "objects/boxes",
    "tracks": "tracks/ids",
    "relations": "graph/edges",
    "spans": "graph/spans",
}


def array_for(name: str) -> str:
    if name not in TABLES:
        raise StoreError(f"there is no table {name!r}; choose from {', '.join(TABLES)}")
    return TABLES[name]


class Tabulator:
    def __init__(self, store: Store) -> None:
        self._names = pa.array(store.labels, pa.string()), pa.array(store.predicates, pa.string())

    def tables(self, record: Record, names: Sequence[str]) -> list[pa.Table]:
        video = _Video(record, *self._names)
        id = record.id.encode(errors="backslashreplace").decode()  # Arrow's text must be UTF-8.
        for name in names:
            video[array_for(name)]  # so that a lack is named by the array that matters
        tables = (pa.table(getattr(video, name)()) for name in names)
        return [table.add_column(0, "video", pa.repeat(id, len(table))) for table in tables]


class _Video:
    """One video's rows of each table. Each array is read once."""

    def __init__(self, record: Record, labels: pa.Array, predicates: pa.Array) -> None:
        self._record, self._labels, self._predicates = record, labels, predicates
        self._arrays: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._arrays:
            self._arrays[name] = self._record[name]
        return self._arrays[name]

    def _moment(self, t: NDArray[Any]) -> Columns:
        stage = "objects" if "objects/index" in self._record else "frames"  # its own sampling
        return {"t": t, "frame": self[f"{stage}/index"][t], "time": self[f"{stage}/time"][t]}

    def _period(self, first: NDArray[Any], last: NDArray[Any]) -> Columns:
        index, time = self["frames/index"], self["frames/time"]
        return {
            "first_frame": index[first],
            "last_frame": index[last],
            "start_time": time[first],
            "end_time": time[last],
        }

    def _object(self, t: NDArray[Any], slot: NDArray[Any]) -> Columns:
        tracked = "tracks/ids" in self._record
        track = self["tracks/ids"][t, slot] if tracked else np.full(len(t), -1, np.int32)
        label = self._labels.take(self["objects/labels"][t, slot])
        return {"slot": slot, "track": pa.array(track, mask=track < 0), "label": label}

    def _track(self, track: NDArray[Any], prefix: str = "") -> Columns:
        label = self._labels.take(self["tracks/labels"][track])
        return {f"{prefix}track": track, f"{prefix}label": label}

    def _tracked(self, t: NDArray[Any], slot: NDArray[Any], prefix: str) -> Columns:
        """With its track's label, which may not be the box's."""
        return {f"{prefix}slot": slot} | self._track(self["tracks/ids"][t, slot], prefix)

    def detections(self) -> Columns:
        t, slot = np.nonzero(self["objects/valid"])
        corners = zip(("x1", "y1", "x2", "y2"), self["objects/boxes"][t, slot].T, strict=True)
        score = self["objects/scores"][t, slot]
        return self._moment(t) | self._object(t, slot) | {"score": score} | dict(corners)

    def tracks(self) -> Columns:
        t, slot = np.nonzero(self["tracks/ids"] >= 0)
        ids = self["tracks/ids"][t, slot]
        track, first, count = np.unique(ids, return_index=True, return_counts=True)
        last = len(ids) - 1 - np.unique(ids[::-1], return_index=True)[1]
        score = np.bincount(ids, self["objects/scores"][t, slot])[track] / count
        period = self._period(t[first], t[last])
        scored = "tracks/scores" in self._record
        chance = self["tracks/scores"][track] if scored else pa.nulls(len(track), pa.float32())
        numbers = {"detections": count, "score": score, "confidence": chance}
        return self._track(track) | period | numbers

    def relations(self) -> Columns:
        t, subject, predicate, object = self["graph/edges"].T
        return {
            **self._moment(t),
            **self._tracked(t, subject, "subject_"),
            "predicate": self._predicates.take(predicate),
            **self._tracked(t, object, "object_"),
            "score": self["graph/scores"],
        }

    def spans(self) -> Columns:
        subject, predicate, object, first, last = self["graph/spans"].T
        start, end = np.reshape(
            [(span.start, span.end) for span in self._record.spans()], (-1, 2)
        ).T
        return {
            **self._track(subject, "subject_"),
            "predicate": self._predicates.take(predicate),
            **self._track(object, "object_"),
            **self._period(first, last) | {"start_time": start, "end_time": end},
            "score": self["graph/span_scores"],
        }
