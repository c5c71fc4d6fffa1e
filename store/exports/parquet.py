"""Tables of detections, tracks, relations and their spans, for pandas or DuckDB."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ..reader import Record
from .output import Output, Unfit

Columns = dict[str, Any]
_GROUP_ROWS, _GROUP_VIDEOS = 100_000, 2000  # the most that waits in memory for a row group


def write(records: Iterable[Record], output: Output) -> None:
    """A table is left out if the store does not have its stage."""
    store = output.store
    vocabulary = pa.array(store.labels, pa.string()), pa.array(store.predicates, pa.string())
    with ExitStack() as stack:
        files = {name: _File(output.split_path(name, ".parquet")) for name in _wanted(output)}
        for file in files.values():
            stack.callback(file.close)
        for record in records:
            video = _Video(record, *vocabulary)
            for name, file in files.items():
                file.add(record.id, _TABLES[name][1](video))


def _wanted(output: Output) -> list[str]:
    return [name for name, (array, _) in _TABLES.items() if array in output.store.arrays]


class _File:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._rows = 0

    def add(self, id: str, columns: Columns) -> None:
        table = pa.table(columns)
        text = id.encode(errors="backslashreplace").decode()  # Parquet's text must be UTF-8.
        self._waiting.append(table.add_column(0, "video", pa.repeat(text, len(table))))
        self._rows += len(table)
        if self._rows >= _GROUP_ROWS or len(self._waiting) >= _GROUP_VIDEOS:
            self._flush()

    def _flush(self) -> None:
        table, self._waiting, self._rows = pa.concat_tables(self._waiting), [], 0
        writer = self._writer = self._writer or pq.ParquetWriter(self._path, table.schema)
        writer.write_table(table)

    def close(self) -> None:
        if self._waiting:
            self._flush()
        if self._writer:
            self._writer.close()


class _Video:
    """One video's rows of each table. Each array is read once."""

    def __init__(self, record: Record, labels: pa.Array, predicates: pa.Array) -> None:
        self._record, self._labels, self._predicates = record, labels, predicates
        self._arrays: dict[str, NDArray[Any]] = {}

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._record:
            raise Unfit(f"video {self._record.id!r} has no {name}")
        if name not in self._arrays:
            self._arrays[name] = self._record[name]
        return self._arrays[name]

    def _moment(self, t: NDArray[Any]) -> Columns:
        return {"t": t, "frame": self["frames/index"][t], "time": self["frames/time"][t]}

    def _period(self, first: NDArray[Any], last: NDArray[Any]) -> Columns:
        index, time = self["frames/index"], self["frames/time"]
        return {
            "first_frame": index[first],
            "last_frame": index[last],
            "start_time": time[first],
            "end_time": time[last],
        }

    def _object(self, t: NDArray[Any], slot: NDArray[Any], prefix: str = "") -> Columns:
        tracked = "tracks/ids" in self._record.store.arrays
        track = self["tracks/ids"][t, slot] if tracked else np.full(len(t), -1)
        return {
            f"{prefix}slot": slot,
            f"{prefix}track": pa.array(track, mask=track < 0),
            f"{prefix}label": self._labels.take(self["objects/labels"][t, slot]),
        }

    def _track(self, track: NDArray[Any], prefix: str = "") -> Columns:
        label = self._labels.take(self["tracks/labels"][track])
        return {f"{prefix}track": track, f"{prefix}label": label}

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
        return self._track(track) | period | {"detections": count, "score": score}

    def relations(self) -> Columns:
        t, subject, predicate, object = self["graph/edges"].T
        return {
            **self._moment(t),
            **self._object(t, subject, "subject_"),
            "predicate": self._predicates.take(predicate),
            **self._object(t, object, "object_"),
            "score": self["graph/scores"],
        }

    def spans(self) -> Columns:
        subject, predicate, object, first, last = self["graph/spans"].T
        return {
            **self._track(subject, "subject_"),
            "predicate": self._predicates.take(predicate),
            **self._track(object, "object_"),
            **self._period(first, last),
            "score": self["graph/span_scores"],
        }


_TABLES: dict[str, tuple[str, Callable[[_Video], Columns]]] = {
    "detections": ("objects/boxes", _Video.detections),
    "tracks": ("tracks/ids", _Video.tracks),
    "relations": ("graph/edges", _Video.relations),
    "spans": ("graph/spans", _Video.spans),
}
