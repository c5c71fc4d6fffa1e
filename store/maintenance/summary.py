"""What a store holds, as `vidgraph info` tells it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..format.parts import VIDEOS, Part
from ..format.snapshot import Snapshot
from ..format.spec import FRAMES, Source
from ..reader import Record, Store

COUNTED_VIDEOS = 10_000  # beyond this, how many videos have each stage is estimated
READ_VIDEOS, READ_FRAMES = 300, 50_000  # the most that is read for labels and relations
CONFIDENT = 0.5
COMMONEST = 20
# A path is part of many causes, but no part of what they have in common.
_PATH = re.compile(r"(?<![^\s'\"(])(?:\w+://|/)(?:[^:\n]*(?=: )|\S+)")


def summarise(store: Store) -> dict[str, Any]:
    """A summary fit for JSON. docs/store.md lists its keys."""
    return store.consult(lambda snapshot: _summarise(store, snapshot.sample(COUNTED_VIDEOS)))


def _summarise(store: Store, sample: Snapshot) -> dict[str, Any]:
    videos = np.flatnonzero(sample.videos.readable)
    estimated = len(sample.keys) < store.known
    stages: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    for name, spec in store.stages.items():
        chosen = sample.chosen(name)
        stages[name] = {
            "videos": round(int(sample.have(name).sum()) * len(store) / max(1, len(videos))),
            "settings": spec.settings,
            "revision": spec.revision,
            "weights": spec.weights,
            "parts": len(chosen.parts),
            "bytes": sum(part.nbytes for part in chosen.parts),
        }
        arrays |= _arrays(name, chosen.parts)
    seconds = None
    if not estimated:
        notes = sample.gather(FRAMES, lambda part: part.notes)
        seconds = sum(Source(*note).duration for note in notes if note)
    return {
        "url": store.url,
        "videos": len(store),
        "known": store.known,
        "seconds": seconds,
        "bytes": sum(stage["bytes"] for stage in stages.values()),
        "estimated": estimated,
        "stages": stages,
        "arrays": arrays,
        "tables": {
            f"{stage}/{name}": {"dtype": record["dtype"], "shape": record["shape"]}
            for stage, declared in sample.catalogue.stages.items()
            for name, record in declared.tables.items()
        },
        **_counts(_survey(store, sample).values()),
        "failed": len(store.failures),
        "failures": [
            {"cause": store.failures[ids[0]], "videos": len(ids), "examples": ids[:5]}
            for _, ids in by_cause(store.failures)
        ],
    }


def _arrays(stage: str, parts: list[Part]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for part in parts:
        for name, layout in part.arrays.items():
            shape, axes = [None, *layout.shape[1:]], list(part.axes(name))
            first = {"dtype": layout.dtype, "shape": shape, "axes": axes, "bytes": 0}
            found.setdefault(f"{stage}/{name}", first)["bytes"] += layout.nbytes
    return found


class Contents(NamedTuple):
    """What occurs in one video."""

    labels: frozenset[str] = frozenset()
    relations: frozenset[tuple[str, str, str]] = frozenset()  # subject, predicate, object


def contents_of(record: Record) -> Contents:
    """The labels of a video's tracks and of its spans. Without tracks, those of confident boxes."""
    names, predicates = record.store.labels, record.store.predicates
    if "tracks/labels" in record:
        tracks = [names[label] for label in record["tracks/labels"].tolist()]
        spans = record["graph/spans"].tolist() if "graph/spans" in record else []
        triples = ((tracks[s], predicates[p], tracks[o]) for s, p, o, *_ in spans)
        return Contents(frozenset(tracks), frozenset(triples))
    if "objects/labels" not in record or "tracks" in record.store.stages:
        return Contents()
    confident = record["objects/valid"] & (record["objects/scores"] >= CONFIDENT)
    return Contents(frozenset(names[i] for i in np.unique(record["objects/labels"][confident])))


def survey(store: Store) -> dict[str, Contents]:
    """The contents of every video, or of a random sample that is the same each time."""

    def question(snapshot: Snapshot) -> dict[str, Contents]:
        sample = snapshot.sample(COUNTED_VIDEOS)
        ids = sample.gather(VIDEOS, Part.ids)
        return {ids[video]: found for video, found in _survey(store, sample).items()}

    return store.consult(question)


def _survey(store: Store, sample: Snapshot) -> dict[int, Contents]:
    videos = np.flatnonzero(sample.have(FRAMES))[:READ_VIDEOS].tolist()
    records = [Record(store, sample, "", video) for video in videos]
    if "tracks" not in store.stages:  # Boxes take far longer to read.
        lengths = sample.folder.map(lambda record: record.shape("frames/index")[0], records)
        records = records[: 1 + int(np.searchsorted(np.cumsum(lengths), READ_FRAMES))]
    return dict(zip(videos, sample.folder.map(contents_of, records), strict=False))


def commonest[T](videos: Iterable[Iterable[T]]) -> list[tuple[T, int]]:
    """Each label or relation with the number of videos that have it, the commonest first."""
    counts = Counter(item for items in videos for item in set(items))
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def _counts(surveyed: Collection[Contents]) -> dict[str, Any]:
    labels = commonest(found.labels for found in surveyed)[:COMMONEST]
    relations = commonest(found.relations for found in surveyed)[:COMMONEST]
    return {
        "videos_read": len(surveyed),
        "labels": [{"label": name, "videos": n} for name, n in labels],
        "relations": [
            {"subject": s, "predicate": p, "object": o, "videos": n} for (s, p, o), n in relations
        ],
    }


def by_cause(failures: Mapping[str, str]) -> list[tuple[str, list[str]]]:
    """Ids whose causes differ only in paths and numbers, commonest first, with what is shared."""
    groups = defaultdict(list)
    for id, cause in failures.items():
        groups[re.sub(r"\d+", "0", _PATH.sub("", cause))].append(id)

    def shared(ids: list[str]) -> str:
        causes = {_PATH.sub("", failures[id]).removeprefix(": ") for id in ids}
        pieces = zip(*(re.split(r"(\d+)", cause) for cause in causes), strict=False)
        return "".join(each[0] if len(set(each)) == 1 else "N" for each in pieces)

    return [(shared(ids), ids) for ids in sorted(groups.values(), key=len, reverse=True)]


def format_bytes(size: float) -> str:
    power = min(max(len(str(int(size))) - 1, 0) // 3, 5)
    return f"{size / 1000**power:.1f} {'kMGTP'[power - 1]}B" if power else f"{size:.0f} B"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(line: str) -> str:
    """Ids and causes are users' text: a control character in them must not drive the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)


def _shape(shape: list[int | None]) -> str:
    return "(" + ", ".join("*" if length is None else str(length) for length in shape) + ")"


def describe(summary: Mapping[str, Any]) -> str:
    """A summary as text for a terminal."""
    facts = [counted(summary["videos"], "video")]
    if summary["known"] > summary["videos"]:
        facts[0] += f" ({summary['known'] - summary['videos']:,} more without results)"
    if seconds := summary["seconds"]:
        hours, rest = divmod(round(seconds), 3600)
        facts.append(f"{hours}:{rest // 60:02d}:{rest % 60:02d} of footage")
    facts += [format_bytes(summary["bytes"]), f"{summary['failed']:,} failed"]
    lines = [f"{summary['url']}: {', '.join(facts)}"]
    about = "about " if summary["estimated"] else ""
    arrays = {**summary["arrays"], **summary["tables"]}
    width = max(map(len, arrays), default=0)
    for name, stage in summary["stages"].items():
        size = f", {format_bytes(stage['bytes'])} in {counted(stage['parts'], 'part')}"
        lines += [
            "",
            f"{name}: {about}{counted(stage['videos'], 'video')}{size * bool(stage['parts'])}",
        ]
        if settings := [f"{k}={v}" for k, v in stage["settings"].items() if v is not None]:
            lines.append(f"  {' '.join(settings)}")
        lines += [
            f"  {key:<{width}}  {array['dtype']:<7}  {_shape(array['shape'])}"
            for key, array in arrays.items()
            if key.startswith(f"{name}/")
        ]
    read = summary["videos_read"]
    among = f"of a sample of {read:,}" if read < summary["videos"] else "that have each"
    for title, keys in ("labels", ["label"]), ("relations", ["subject", "predicate", "object"]):
        if summary[title]:
            lines += ["", f"Commonest {title}, by the videos {among}:"]
            for item in summary[title][:10]:
                lines.append(f"  {item['videos']:>7,}  {' '.join(item[key] for key in keys)}")
    if summary["failures"]:
        lines += ["", "Failures by cause, with an example of each:"]
        for item in summary["failures"][:COMMONEST]:
            lines.append(f"  {item['videos']:>7,}  {item['examples'][0]}: {item['cause']}")
        if (others := len(summary["failures"]) - COMMONEST) > 0:
            lines.append(f"  and {counted(others, 'other cause')}, which --json lists")
    if summary["estimated"]:
        lines += [
            "",
            f"The videos of each stage are estimated from a sample of {COUNTED_VIDEOS:,}.",
        ]
    return "\n".join(map(printable, lines))
