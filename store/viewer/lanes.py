"""What runs along a video's timeline. All times are seconds."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..format.spec import FRAME, FRAMES, SAMPLE, SLOT
from ..reader import Record
from ..spans import Span
from .sampled import Json, Sampled

MOST_TRACKS, MOST_SPANS, MOST_UTTERANCES = 300, 300, 5000
MOST_COLUMNS, MOST_SERIES = 4, 24  # wider arrays are features, which no line can show
_POINTS = 500  # of a lane; what lies closer together than one of them is joined
_DRAWN_ELSEWHERE = FRAMES, "shots"


def track_lanes(sampled: Sampled) -> list[Json]:
    """The longest tracks, each with the stretches in which it is seen."""
    record, rows = sampled.record, sampled.distinct
    if "tracks/ids" not in record:
        return []
    ids, labels = record["tracks/ids"][rows], record["tracks/labels"]
    bounds = sampled.stretches(sampled.index, sampled.times)[rows]
    scores, lengths = record.get("tracks/scores"), np.bincount(ids[ids >= 0])
    longest = np.argsort(-lengths, kind="stable")[:MOST_TRACKS]
    lanes = []
    for track in np.sort(longest[lengths[longest] > 0]).tolist():
        starts, ends = bounds[(ids == track).any(1)].T
        apart = starts[1:] - ends[:-1] > np.ptp(bounds) / _POINTS
        runs = np.stack([starts[np.r_[True, apart]], ends[np.r_[apart, True]]], 1)
        lanes.append(
            {
                "track": track,
                "label": record.store.labels[labels[track]],
                "score": None if scores is None else round(float(scores[track]), 2),
                "runs": runs.round(3).tolist(),
            }
        )
    return lanes


def best_spans(spans: list[Span]) -> list[Span]:
    """What happens, learned before motion, by score; then the longest spatial spans."""
    happening = [span for span in spans if span.kind != "spatial"]
    happening.sort(key=lambda span: (span.kind != "learned", -span.score))
    spatial = [span for span in spans if span.kind == "spatial"]
    spatial.sort(key=lambda span: (span.start - span.end, -span.score))
    return happening[:MOST_SPANS] + spatial[:MOST_SPANS]


def text_lanes(sampled: Sampled) -> list[Json]:
    """Each stage's `text` with a `start` and an `end`, as speech has, and any text a frame."""
    record, found = sampled.record, {}
    for stage in record.store.stages:
        names = [f"{stage}/{name}" for name in ("start", "end", "text")]
        if all(name in record for name in names) and len({*map(record.shape, names)}) == 1:
            start, end, text = (record[name].ravel() for name in names)
            if text.dtype.kind == "T" and {start.dtype.kind, end.dtype.kind} <= set("fiu"):
                found[stage] = np.stack([start, end], 1), text
    for name, index, times in _per_frame(record):
        if record.dtype(name).kind == "T" and len(record.shape(name)) == 1:
            rows = np.unique(index, return_index=True)[1]
            found[name] = sampled.stretches(index, times)[rows], record[name][rows]
    lanes = []
    for name, (bounds, text) in found.items():
        said = np.flatnonzero(np.isfinite(bounds).all(1) & (text != ""))
        utterances = [
            {"start": round(start, 3), "end": round(end, 3), "text": text[row]}
            for row in said[:MOST_UTTERANCES]
            for start, end in [bounds[row].tolist()]
        ]
        if utterances:
            lanes.append({"name": name, "count": len(said), "utterances": utterances})
    return lanes


def number_lanes(record: Record, numbers: Sequence[int]) -> list[Json]:
    """A line for each number that a stage gives a frame, and its `values` at these frames."""
    lanes = []
    for name, index, times in _per_frame(record):
        columns = int(np.prod(record.shape(name)[1:]))
        if record.dtype(name).kind not in "biuf" or not 0 < columns <= MOST_COLUMNS:
            continue
        rows = np.unique(index, return_index=True)[1]
        # A stage with its own sampling has few of these frames, so its nearest stands in.
        nearest = np.searchsorted((index[rows][1:] + index[rows][:-1]) / 2, numbers)
        marks = np.where(index[rows][nearest] == numbers, "", "≈")
        for column, values in enumerate(record[name][rows].reshape(-1, columns).astype(float).T):
            finite = np.flatnonzero(np.isfinite(values))
            if not len(finite):
                continue
            # The extremes of each stretch, so that no peak is thinned away.
            pieces = np.array_split(finite, min(len(finite), _POINTS))
            kept = sorted({p[pick(values[p])] for p in pieces for pick in (np.argmin, np.argmax)})
            lanes.append(
                {
                    "name": f"{name}[{column}]" if columns > 1 else name,
                    "points": [(round(float(times[rows[k]]), 3), values[k]) for k in kept],
                    "values": {
                        number: f"{mark}{value:.4g}"
                        for number, mark, value in zip(numbers, marks, values[nearest], strict=True)
                    },
                }
            )
    return lanes[:MOST_SERIES]


def _per_frame(record: Record) -> Iterator[tuple[str, NDArray[Any], NDArray[Any]]]:
    """The arrays that have a row a frame, with those frames' numbers and times."""
    for name in record:
        stage, axes = name.partition("/")[0], record.axes(name)
        sampling = {FRAME: FRAMES, SAMPLE: stage}.get(next(iter(axes), ""))
        frames = f"{sampling}/index", f"{sampling}/time"
        is_shown = stage not in _DRAWN_ELSEWHERE and name not in frames and SLOT not in axes
        if is_shown and all(each in record for each in frames):
            index, times = record[frames[0]], record[frames[1]]
            if len(index) and record.shape(name)[:1] == index.shape:
                yield name, index, times
