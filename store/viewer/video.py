"""One video as the JSON that the page draws."""

import base64
import io
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..format.spec import SAMPLE, Source
from ..maintenance.summary import CONFIDENT
from ..reader import Record

# (id, source, sorted frame numbers) -> each number with its (H, W, 3) RGB pixels, or None.
FrameSupplier = Callable[
    [str, Source, Sequence[int]], Iterable[tuple[int, NDArray[np.uint8]]] | None
]

MOST_FRAMES, MOST_KEYFRAMES, MOST_SHOTS, MOST_SPANS = 32, 16, 2000, 300
_FRAME_SIDE, _KEYFRAME_SIDE = 720, 128  # pixels, the longer side


def confident(record: Record) -> NDArray[np.bool_]:
    """(T, N): the slots that the page draws unless asked for all."""
    if "tracks/ids" in record:
        return record["tracks/ids"] >= 0
    return record["objects/valid"] & (record["objects/scores"] >= CONFIDENT)


def describe(record: Record, frames: FrameSupplier) -> dict[str, Any]:
    """Places on the timeline (`at`, `from`, `to`) run from 0 to 1; boxes are xyxy in pixels."""
    source, index, times = record.source, record["frames/index"], record["frames/time"]
    distinct = np.sort(np.unique(index, return_index=True)[1])  # A short video repeats frames.
    rows = distinct[_spread(len(distinct), MOST_FRAMES)].tolist()
    shots = record.get("shots/start", record.get("keyframes/shots", index[:0]))
    keyframes = record.get("keyframes/index", index[:0])
    key_times = record.get("keyframes/time", times[:0])
    first = int(min([index.min(), *shots[:1]])) if source.start else 0
    length = max(source.frames, int(index.max()) + 1 - first)

    def place(number: float) -> float:
        return round(float(number - first) / length, 5)

    pictured = keyframes[_spread(len(keyframes), MOST_KEYFRAMES)].tolist()
    pictures, thumbnails = _pictures(record, frames, index[rows].tolist(), pictured)
    objects, edges = _objects(record, rows), _edges(record, rows)
    spans = record.spans() if "graph/spans" in record else []
    return {
        "id": record.id,
        "size": record["frames/size"].tolist(),
        "start": source.start or 0,
        "duration": source.duration,
        "sampled": len(distinct),
        "tracked": "tracks/ids" in record,
        "graphed": "graph/edges" in record,
        "frames": [
            {
                "number": int(index[t]),
                "time": round(float(times[t]), 3),
                "at": place(index[t] + 0.5),
                "picture": pictures.get(int(index[t])),
                "objects": objects[row],
                "edges": edges[row],
            }
            for row, t in enumerate(rows)
        ],
        "shotCount": len(shots),
        "shots": [place(number) for number in shots[_spread(len(shots), MOST_SHOTS)]],
        "keyframeCount": len(keyframes),
        "keyframes": [
            {
                "number": int(keyframes[k]),
                "time": round(float(key_times[k]), 3),
                "at": place(keyframes[k] + 0.5),
                "picture": thumbnails.get(int(keyframes[k])),
            }
            for k in np.union1d(*(_spread(len(keyframes), n) for n in (MOST_KEYFRAMES, MOST_SHOTS)))
        ],
        "spanCount": len(spans),
        "spans": [
            span._asdict() | {"from": place(index[span.first]), "to": place(index[span.last] + 1)}
            for span in sorted(spans, key=lambda s: (s.first - s.last, -s.score))[:MOST_SPANS]
        ],
    }


def _spread(count: int, most: int) -> NDArray[np.int64]:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _objects(record: Record, rows: list[int]) -> list[list[dict[str, Any]]]:
    if "objects/boxes" not in record or SAMPLE in record.axes("objects/boxes"):
        return [[] for _ in rows]
    boxes, scores, labels, valid = (
        record[f"objects/{name}"] for name in ("boxes", "scores", "labels", "valid")
    )
    sure, masks = confident(record), record.get("objects/masks")
    tracks = record.get("tracks/ids", np.full(valid.shape, -1))
    if "tracks/labels" in record:  # One name for a track, as in the scene graph.
        labels = labels.copy()
        labels[tracks >= 0] = record["tracks/labels"][tracks[tracks >= 0]]
    return [
        [
            {
                "slot": slot,
                "track": int(tracks[t, slot]),
                "sure": bool(sure[t, slot]),
                "label": record.store.labels[labels[t, slot]],
                "score": round(float(scores[t, slot]), 2),
                "box": [round(side, 1) for side in boxes[t, slot].tolist()],
                "mask": _mask(masks[t, slot]) if masks is not None and sure[t, slot] else None,
            }
            for slot in np.flatnonzero(valid[t]).tolist()
        ]
        for t in rows
    ]


def _edges(record: Record, rows: list[int]) -> list[list[tuple[int, str, int, float]]]:
    if "graph/edges" not in record:
        return [[] for _ in rows]
    edges, scores, names = record["graph/edges"], record["graph/scores"], record.store.predicates
    return [
        [
            (subject, names[predicate], object, round(score, 2))
            for (_, subject, predicate, object), score in zip(
                edges[here].tolist(), scores[here].tolist(), strict=True
            )
        ]
        for here in (edges[:, 0] == t for t in rows)
    ]


def _pictures(
    record: Record, frames: FrameSupplier, sampled: list[int], keyframes: list[int]
) -> tuple[dict[int, str], dict[int, str]]:
    """Data URLs of sampled frames and of keyframes; none at all unless every frame arrives."""
    large: dict[int, str] = {}
    small: dict[int, str] = {}
    for number, pixels in frames(record.id, record.source, sorted({*sampled, *keyframes})) or ():
        image = Image.fromarray(pixels)
        for wanted, side, urls in (sampled, _FRAME_SIDE, large), (keyframes, _KEYFRAME_SIDE, small):
            if number in wanted:
                image.thumbnail((side, side))
                urls[number] = _data_url(image, "webp", quality=70, method=1)
    complete = large.keys() == set(sampled) and small.keys() == set(keyframes)
    return (large, small) if complete else ({}, {})


def _mask(grid: NDArray[np.uint8]) -> str:
    # Steepened round one half, so that the browser's smoothing draws the mask's true edge.
    steep = np.clip((grid.astype(np.int16) - 128) * 4 + 128, 0, 255).astype(np.uint8)
    return _data_url(Image.fromarray(steep), "png")


def _data_url(image: Image.Image, format: str, **options: int) -> str:
    file = io.BytesIO()
    image.save(file, format, **options)
    return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"
