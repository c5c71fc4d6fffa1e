"""One video as the JSON that the page draws. Frames go by their numbers, and times are seconds."""

from collections.abc import Sequence

import numpy as np

from ..reader import Record
from ..search.hits import Hit
from ..spans import Span
from .lanes import best_spans, number_lanes, text_lanes, track_lanes
from .pictures import Decoder, picture_url, pictures_of
from .sampled import Json, Sampled, spread

MOST_FRAMES, MOST_KEYFRAMES, MOST_SHOTS = 32, 24, 2000
MOST_EXTRA = 16  # pictures for spans, for shots and for utterances that would have none
_SIDE = 720  # pixels


def describe(record: Record, decode: Decoder, hits: Sequence[Hit] = ()) -> Json:
    sampled = Sampled(record)
    texts = text_lanes(sampled)
    spans = record.spans() if "graph/spans" in record else []
    listed = best_spans(spans)
    keyframes = np.unique(record.get("keyframes/index", sampled.index[:0]))
    marked = keyframes[spread(len(keyframes), MOST_SHOTS)].tolist()
    limits = np.r_[sampled.shots, sampled.last + 1].tolist()
    shots = {k: limits[k : k + 2] for k in spread(len(sampled.shots), MOST_SHOTS).tolist()}
    found = [frame_of(hit, sampled) for hit in hits]

    pictured = {*sampled.index[_rows(sampled, listed)].tolist(), *found}
    pictured |= {marked[k] for k in spread(len(marked), MOST_KEYFRAMES)}
    # Every shot has a frame to go to, if only its first, and as far as room allows a picture.
    bare = _without(pictured, [(first, stop - 1) for first, stop in shots.values()])
    pictured |= {bare[k][0] for k in spread(len(bare), MOST_EXTRA)}
    said = [each for lane in texts for each in lane["utterances"]]
    unseen = _without(
        pictured, [(sampled.number_at(u["start"]), sampled.number_at(u["end"])) for u in said]
    )
    pictured |= {sum(unseen[k]) // 2 for k in spread(len(unseen), MOST_EXTRA)}

    pictures, trouble = pictures_of(record, pictured, decode, _SIDE)
    numbers = sorted({*pictured, *marked, *(first for first, _ in bare)})
    rows = {number: sampled.row_of[number] for number in numbers if number in sampled.row_of}
    objects = dict(zip(rows, sampled.objects([*rows.values()]), strict=True))
    edges = dict(zip(rows, sampled.edges([*rows.values()]), strict=True))

    def time_of(number: int) -> float:
        time = pictures[number].time if number in pictures else sampled.time_of(number)
        return round(float(time), 3)

    return {
        "id": record.id,
        "size": sampled.size,
        "start": time_of(sampled.first),
        "end": max([time_of(sampled.last) + sampled.period, *(each["end"] for each in said)]),
        "trouble": trouble,
        "stages": [stage for stage in record.store.stages if record.digest(stage)],
        "lacks": [n for n, s in record.store.stages.items() if not (s.shared or record.digest(n))],
        "failure": record.store.failures.get(record.id),
        "counts": {
            "sampled": len(sampled.distinct),
            "shots": len(sampled.shots),
            "keyframes": len(keyframes),
            "tracks": record.shape("tracks/labels")[0] if "tracks/labels" in record else 0,
            "spans": len(spans),
        },
        "frames": [
            {
                "number": number,
                "time": time_of(number),
                "shot": int(np.searchsorted(sampled.shots, number, "right")) - 1,
                "sampled": number in rows,
                "picture": picture_url(pictures[number].image) if number in pictures else None,
                "objects": objects.get(number, []),
                "edges": edges.get(number, []),
            }
            for number in numbers
        ],
        "shots": [
            {"shot": k, "first": first, "start": time_of(first), "end": time_of(stop)}
            for k, (first, stop) in shots.items()
        ],
        "keyframes": marked,
        "tracks": track_lanes(sampled),
        "spans": [span._asdict() | {"score": round(span.score, 2)} for span in listed],
        "texts": texts,
        "numbers": number_lanes(record, numbers),
        "hits": found,
    }


def _rows(sampled: Sampled, spans: list[Span]) -> list[int]:
    """Rows spread over the video, and one for each of the best spans that fall between them."""
    rows = sampled.distinct[spread(len(sampled.distinct), MOST_FRAMES)].tolist()
    for span in spans:
        if len(rows) == min(len(sampled.distinct), MOST_FRAMES + MOST_EXTRA):
            break
        first, last = sorted(sampled.index[[span.first, span.last]])
        if not any(first <= number <= last for number in sampled.index[rows]):
            rows.append(span.first)
    return rows


def _without(numbers: set[int], ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """The ranges, both ends included, that hold none of the numbers."""
    return [(a, b) for a, b in ranges if not any(a <= number <= b for number in numbers)]


def frame_of(hit: Hit, sampled: Sampled) -> int:
    """A spoken hit has no best frame, so it gets the one in its middle."""
    return sampled.number_at((hit.start + hit.end) / 2) if hit.frame is None else int(hit.frame)
