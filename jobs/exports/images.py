"""Keyframes as JPEG files, each with a line that says in plain text what is seen and said."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...pipeline.video.reader import Reader
from ...pipeline.video.timeline import Numbers, Timeline
from ...store.exports.output import Output
from ...store.format.files import Url
from ...store.format.spec import SAMPLE
from ...store.maintenance.summary import CONFIDENT
from ...store.reader import Record
from ...store.spans import KINDS
from .export import Exported
from .footage import Files, Line, write_files

log = logging.getLogger(__name__)

_QUALITY = 92


def write(records: Iterable[Record], output: Output, videos: Url | None = None) -> Exported:
    if "keyframes/index" not in output.store.arrays:
        log.warning("%s has no keyframes, so its sampled frames are written.", output.store.url)
    work = ((record, partial(_write_video, record)) for record in records)
    return write_files(work, output, videos, len(output.ids))


def _write_video(record: Record, reader: Reader, files: Files) -> None:
    numbers = np.unique(record.get("keyframes/index", record["frames/index"]))
    lines = describe(record, reader.timeline, numbers)
    for (number, pixels), line in zip(reader.frames(numbers), lines, strict=True):
        Image.fromarray(pixels).save(files.add(f"{number:06}.jpg", line), quality=_QUALITY)


def describe(record: Record, timeline: Timeline, numbers: Numbers) -> list[Line]:
    """A line for each of the ascending frames. None stands for what the store does not know."""
    shots = record.get("shots/start", record.get("keyframes/shots", timeline.numbers[:1]))
    times, bounds = timeline.time_of(numbers), _bounds(timeline, numbers, shots)
    lines = []
    for i, (seen, words) in enumerate(
        zip(_seen(record, numbers, times, shots), _words(record, bounds), strict=True)
    ):
        time, start, end = np.round([times[i], *bounds[i : i + 2]], 6).tolist()
        line = {"frame": int(numbers[i]), "time": time, "start": start, "end": end}
        line |= seen | {"words": words}
        lines.append(line | {"text": _text(line)})
    return lines


def _bounds(timeline: Timeline, numbers: Numbers, shots: Numbers) -> NDArray[np.float64]:
    """(K + 1,) seconds that share the video among K frames: at a cut, or else half way."""
    times = timeline.time_of(numbers)
    cuts = shots[np.searchsorted(shots, numbers[1:], side="right") - 1]
    inner = np.where(cuts > numbers[:-1], timeline.time_of(cuts), (times[1:] + times[:-1]) / 2)
    return np.r_[timeline.times[0], inner, timeline.times[0] + timeline.duration]


def _words(record: Record, bounds: NDArray[np.float64]) -> list[str | None]:
    """The utterances that are heard between each two bounds. Sound may outlast the picture."""
    if "speech/text" not in record:
        return [None] * (len(bounds) - 1)
    text, starts, ends = (record[f"speech/{name}"] for name in ("text", "start", "end"))
    firsts = np.searchsorted(bounds[1:-1], starts, side="right")
    lasts = np.searchsorted(bounds[1:-1], ends).clip(min=firsts)
    heard: list[list[str]] = [[] for _ in bounds[1:]]
    for utterance, first, last in zip(text.tolist(), firsts, lasts, strict=True):
        for words in heard[first : last + 1]:
            words.append(utterance.strip())
    return [" ".join(words) for words in heard]


def _seen(
    record: Record, numbers: Numbers, times: NDArray[np.float64], shots: Numbers
) -> list[Line]:
    """Objects are known only in sampled frames, so each frame takes the nearest of its shot."""
    unknown = dict.fromkeys(("seen_at", "objects", "relations"))
    if "objects/boxes" not in record:
        return [unknown] * len(numbers)
    stage = "objects" if SAMPLE in record.axes("objects/boxes") else "frames"
    sampled_times, scenes = record[f"{stage}/time"], _Scenes(record)
    sampled_shots = np.searchsorted(shots, record[f"{stage}/index"], side="right")
    lines = []
    for shot, time in zip(np.searchsorted(shots, numbers, side="right"), times, strict=True):
        if len(rows := np.flatnonzero(sampled_shots == shot)):
            t = int(rows[np.abs(sampled_times[rows] - time).argmin()])
            lines.append({"seen_at": round(float(sampled_times[t]), 6)} | scenes.at(t))
        else:
            lines.append(unknown)
    return lines


class _Scenes:
    """The objects and relations of a video's sampled frames, by name."""

    def __init__(self, record: Record) -> None:
        labels, self._predicates = record.store.labels, record.store.predicates
        if "tracks/ids" in record:
            self._things = record["tracks/ids"]
            self._names = _numbered([labels[label] for label in record["tracks/labels"]])
        else:
            sure = record["objects/valid"] & (record["objects/scores"] >= CONFIDENT)
            self._things, self._names = np.where(sure, record["objects/labels"], -1), labels
        self._edges, self._scores = record.get("graph/edges"), record.get("graph/scores")

    def at(self, t: int) -> Line:
        things = self._things[t].tolist()
        names = {slot: self._names[thing] for slot, thing in enumerate(things) if thing >= 0}
        relations = None
        if self._edges is not None and self._scores is not None:
            rows = np.flatnonzero(self._edges[:, 0] == t)
            edges = self._edges[rows[np.argsort(-self._scores[rows], kind="stable")]].tolist()
            edges.sort(key=lambda edge: self._predicates[edge[2]] in KINDS)  # the learned first
            relations = [f"{names[s]} {self._predicates[p]} {names[o]}" for _, s, p, o in edges]
        return {"objects": list(names.values()), "relations": relations}


def _numbered(labels: list[str]) -> list[str]:
    """`person 1`, `dog`, `person 2`: a number only where a label has several tracks."""
    counts, seen, names = Counter(labels), Counter[str](), []
    for label in labels:
        seen[label] += 1
        names.append(f"{label} {seen[label]}" if counts[label] > 1 else label)
    return names


def _text(line: Line) -> str:
    sentences = [f"At {line['time']:.1f} s."]
    if line["objects"]:
        far = abs(line["seen_at"] - line["time"]) > 0.5
        when = f" (at {line['seen_at']:.1f} s)" * far
        sentences.append(f"Objects{when}: {', '.join(line['objects'])}.")
    if line["relations"]:
        sentences.append(f"Relations: {'; '.join(line['relations'])}.")
    if line["words"]:
        sentences.append(f"Said: {line['words']}")
    return " ".join(sentences)
