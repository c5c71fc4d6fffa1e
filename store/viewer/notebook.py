"""Stores, videos, search hits and data sets as HTML for a notebook, with no script."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image

from ..errors import StoreError
from ..maintenance.summary import by_cause, commonest, format_bytes, summarise, survey
from ..reader import Record, Store
from ..search.hits import Hit, Hits
from ..spans import KINDS
from .lanes import best_spans, text_lanes
from .markup import MOST_ROWS, QUIET, counted, gallery, items_line, table, tag, whole
from .pictures import Decoder, draw_boxes, pictures_of
from .sampled import Sampled, spread
from .video import frame_of

if TYPE_CHECKING:
    from ..training.dataset import Dataset

MOST_FRAMES, MOST_HITS = 8, 12
_SIDE = 400  # pixels


def _frames(
    sampled: Sampled, numbers: Sequence[int], decode: Decoder
) -> tuple[dict[int, Image.Image], str | None]:
    """Frames with their boxes drawn, on a plain ground if the source is gone; and then why."""
    pictures, trouble = pictures_of(sampled.record, set(numbers), decode, _SIDE)
    images = {number: picture.image for number, picture in pictures.items()}
    rows = {n: sampled.row_of[n] for n in numbers if n in sampled.row_of}
    scale = _SIDE / max(sampled.size)
    size = max(1, round(sampled.size[0] * scale)), max(1, round(sampled.size[1] * scale))
    for number, objects in zip(rows, sampled.objects([*rows.values()]), strict=True):
        if sure := [each for each in objects if each["sure"]]:
            ground = images.get(number) or Image.new("RGB", size, "#202838")
            images[number] = draw_boxes(ground.resize(size), sure, scale)
    return images, trouble


def store_html(store: Store) -> str:
    summary, contents = summarise(store), survey(store).values()
    arrays = summary["arrays"] | summary["tables"]
    stages = [
        (
            name,
            f"{stage['videos']:,}",
            stage["settings"].get("model") or "",
            ", ".join(key.partition("/")[2] for key in arrays if key.startswith(f"{name}/")),
        )
        for name, stage in summary["stages"].items()
    ]
    labels = commonest(found.labels for found in contents)
    relations = commonest(found.relations for found in contents)
    happening = [(" ".join(r), n) for r, n in relations if KINDS.get(r[1]) != "spatial"]
    among = f"of a sample of {len(contents):,}" if len(contents) < len(store) else "that have each"
    seconds, failed = summary["seconds"], summary["failed"]
    return whole(
        store.url,
        [
            counted(len(store), "video"),
            seconds and (f"{seconds:.0f} s" if seconds < 3600 else f"{seconds / 3600:,.1f} hours"),
            format_bytes(summary["bytes"]),
            failed and f"{failed:,} failed",
        ],
        table(["Stage", "Videos", "Model", "Arrays"], stages, len(stages)),
        items_line("Ids", store.ids[:MOST_ROWS], len(store)),
        items_line(f"Labels, by the videos {among}", [f"{name} ({n:,})" for name, n in labels]),
        items_line("Relations", [f"{name} ({n:,})" for name, n in happening]),
        table(
            ["Failed", "Cause", "Example"],
            [(f"{len(ids):,}", cause, ids[0]) for cause, ids in by_cause(store.failures)],
        ),
    )


def video_html(record: Record, decode: Decoder) -> str:
    arrays = [(name, record.shape(name), _type(record.dtype(name))) for name in record]
    listing = tag(
        "details",
        tag("summary", counted(len(arrays), "array")),
        table(["Array", "Shape", "Type"], arrays, len(arrays)),
    )
    try:
        sampled = Sampled(record)
    except StoreError:  # It has only sound so far.
        return whole(record.id, [], listing)
    rows = sampled.distinct[spread(len(sampled.distinct), MOST_FRAMES)]
    numbers, times = sampled.index[rows].tolist(), sampled.times[rows].tolist()
    images, trouble = _frames(sampled, numbers, decode)
    spans = record.spans(kind=("learned", "motion")) if "graph/spans" in record else []
    relations = [
        (
            f"{s.subject_label} {s.subject} {s.predicate} {s.object_label} {s.object}",
            _period(s.start, s.end),
            f"{s.score:.2f}",
        )
        for s in best_spans(spans)
    ]
    texts = (
        table(["Time", lane["name"]], [(_period(u["start"], u["end"]), u["text"]) for u in said])
        for lane in text_lanes(sampled)
        for said in [lane["utterances"]]
    )
    return whole(
        record.id,
        [
            " × ".join(map(str, sampled.size)),
            f"{(sampled.last + 1 - sampled.first) * sampled.period:.1f} s",
            counted(len(sampled.distinct), "sampled frame"),
            counted(len(sampled.shots), "shot") if len(sampled.shots) else None,
            counted(len(record["tracks/labels"]), "track") if "tracks/labels" in record else None,
        ],
        trouble and tag("p", f"No pictures: {trouble}", style=QUIET),
        gallery(
            (images[n], [f"frame {n} · {time:.1f} s"])
            for n, time in zip(numbers, times, strict=True)
            if n in images
        ),
        table(["Relation", "Time", "Score"], relations),
        *texts,
        listing,
    )


def hits_html(hits: Hits, decode: Decoder) -> str:
    shown, troubles = hits[:MOST_HITS], []
    images: dict[Hit, Image.Image | None] = {}
    for id in dict.fromkeys(hit.id for hit in shown):
        sampled = Sampled(hits.store[id])
        numbers = {hit: frame_of(hit, sampled) for hit in shown if hit.id == id}
        frames, trouble = _frames(sampled, [*numbers.values()], decode)
        images |= {hit: frames.get(number) for hit, number in numbers.items()}
        troubles += [trouble] if trouble else []
    figures = (
        (
            images[hit],
            [
                tag("b", f"{rank}. {hit.id}"),
                f"{_period(hit.start, hit.end)} · score {hit.score:.2f}",
                hit.text and tag("q", hit.text),
            ],
        )
        for rank, hit in enumerate(shown, 1)
    )
    return whole(
        f"“{hits.query}”",
        [counted(len(hits), "hit"), f"the first {MOST_HITS}" if len(hits) > MOST_HITS else None],
        gallery(figures),
        tag("p", f"No picture: {troubles[0]}", style=QUIET) if troubles else None,
    )


def dataset_html(dataset: Dataset) -> str:
    """The stored arrays of its first item, whatever a subclass makes of them."""
    (item,) = dataset._items(dataset.ids[:1])
    rows = [
        (name, tuple(value.shape), value.dtype) if hasattr(value, "shape") else (name, "", "text")
        for name, value in item.items()
    ]
    return whole(
        "Dataset",
        [
            counted(len(dataset), "video"),
            dataset.store.url,
            f"{dataset.left_out:,} left out" if dataset.left_out else None,
        ],
        table(["Array", f"Shape, for {dataset.ids[0]}", "Type"], rows, len(rows)),
    )


def _period(start: float, end: float) -> str:
    return f"{start:.1f} to {end:.1f} s"


def _type(dtype: Any) -> str:
    return "text" if dtype.kind == "T" else str(dtype)
