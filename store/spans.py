"""A video's relations over time, with names and seconds."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from .format.spec import Source

Kind = Literal["spatial", "motion", "learned"]
Names = str | Collection[str] | None
Things = str | int | Collection[str | int] | None  # labels, or values of `tracks/ids`

KINDS: dict[str, Kind] = {
    **dict.fromkeys(("left of", "right of", "above", "below"), "spatial"),
    **dict.fromkeys(("within", "overlaps", "near"), "spatial"),
    **dict.fromkeys(("approaches", "moves away from", "moves with"), "motion"),
}
_STILL = 0.04  # seconds for which a video of one frame lasts


class Span(NamedTuple):
    """A relation that holds between two tracks over a run of sampled frames."""

    subject: int  # a value of `tracks/ids`
    predicate: str
    object: int
    first: int  # rows of `frames/index`, both included
    last: int
    score: float
    subject_label: str
    object_label: str
    start: float  # seconds: all the time that those frames stand for
    end: float

    @property
    def kind(self) -> Kind:
        return KINDS.get(self.predicate, "learned")


def stretches(numbers: NDArray, times: NDArray, shots: NDArray, source: Source) -> NDArray:
    """(T, 2): the seconds from and to which each of (T,) sampled frames stands for its video.

    That is the part of its shot that is nearer to it than to the shot's other sampled frames.
    `shots` holds the number of each shot's first frame.
    """
    distinct, rows, step = np.unique(numbers, return_index=True, return_inverse=True)
    limits = np.r_[shots, max(shots[0] + source.frames, shots[-1] + 1, distinct[-1] + 1)]
    shot = np.searchsorted(shots, distinct, side="right") - 1
    bounds = np.stack([limits[shot], limits[shot + 1]], 1).astype(float)
    same = np.flatnonzero(shot[1:] == shot[:-1])
    bounds[same, 1] = bounds[same + 1, 0] = (distinct[same] + distinct[same + 1] + 1) / 2
    # Only the sampled frames' times are stored. Beyond them, the video runs at its mean rate.
    period = source.duration / source.frames if source.duration else _STILL
    beyond = bounds - bounds.clip(distinct[0], distinct[-1])
    seconds = np.interp(bounds, distinct, times[rows]) + beyond * period
    return seconds.clip(min=min(source.start or 0, times.min())).round(6)[step]


def read_spans(
    video: Mapping[str, NDArray[Any]], source: Source, labels: list[str], predicates: list[str]
) -> list[Span]:
    names = [labels[label] for label in video["tracks/labels"]]
    seconds = stretches(video["frames/index"], video["frames/time"], video["shots/start"], source)
    rows, scores = video["graph/spans"], video["graph/span_scores"].tolist()
    ends = seconds[rows[:, 3:]]  # the first row may be the later frame, where clips overlap
    starts, stops = ends.min((1, 2)).tolist(), ends.max((1, 2)).tolist()
    return [
        Span(s, predicates[p], o, first, last, score, names[s], names[o], start, end)
        for (s, p, o, first, last), score, start, end in zip(
            rows.tolist(), scores, starts, stops, strict=True
        )
    ]


def matching(
    spans: list[Span],
    labels: list[str],
    predicates: list[str],
    subject: Things,
    predicate: Names,
    target: Things,
    kind: Names,
) -> list[Span]:
    """The spans that pass every filter. A name that the store does not know is an error."""
    if subject is not None:
        wanted = _choices("subject", subject, labels, ids=True)
        spans = [span for span in spans if wanted & {span.subject, span.subject_label}]
    if target is not None:
        wanted = _choices("object", target, labels, ids=True)
        spans = [span for span in spans if wanted & {span.object, span.object_label}]
    if predicate is not None:
        wanted = _choices("predicate", predicate, predicates)
        spans = [span for span in spans if span.predicate in wanted]
    if kind is not None:
        wanted = _choices("kind", kind, get_args(Kind))
        spans = [span for span in spans if span.kind in wanted]
    return spans


def _choices(keyword: str, given: Any, known: Sequence[str], ids: bool = False) -> set[Any]:
    values = {given} if isinstance(given, str | Integral) else set(given)
    for value in values:
        if not (value in known or (ids and isinstance(value, Integral))):
            listed = ", ".join(list(dict.fromkeys(known))[:100]) + ", ..." * (len(known) > 100)
            raise ValueError(f"no span can have the {keyword} {value!r}; the store has {listed}")
    return values
