"""What a store holds, as `vidgraph info` tells it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..format.parts import Part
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
    records = [Record(store, sample, "", video) for video in videos[:READ_VIDEOS].tolist()]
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
        **_contents(store, records),
        "failed": len(store.failures),
        "failures": _by_cause(store.failures),
    }


def _arrays(stage: str, parts: list[Part]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for part in parts:
        for name, layout in part.arrays.items():
            shape, axes = [None, *layout.shape[1:]], list(part.axes(name))
            first = {"dtype": layout.dtype, "shape": shape, "axes": axes, "bytes": 0}
            found.setdefault(f"{stage}/{name}", first)["bytes"] += layout.nbytes
    return found


def _contents(store: Store, records: list[Record]) -> dict[str, Any]:
    """In how many of the videos read each label and each relation occurs."""

    def read(record: Record) -> tuple[set[int], set[tuple[int, ...]]]:
        if "objects/labels" not in record:
            return set(), set()
        labels = record["objects/labels"]
        confident = record["objects/valid"] & (record["objects/scores"] >= CONFIDENT)
        edges = record["graph/edges"] if "graph/edges" in record else np.empty((0, 4), int)
        t, subject, predicate, object = edges.T
        triples = labels[t, subject].tolist(), predicate.tolist(), labels[t, object].tolist()
        return set(labels[confident].tolist()), set(zip(*triples, strict=True))

    folder = store.snapshot.folder
    records = [record for record in records if "frames/index" in record]
    lengths = folder.map(lambda record: record.shape("frames/index")[0], records)
    records = records[: 1 + int(np.searchsorted(np.cumsum(lengths), READ_FRAMES))]
    found = folder.map(read, records)
    names, predicates = store.labels, store.predicates
    labels = Counter(names[label] for seen, _ in found for label in sorted(seen))
    relations = Counter(
        (names[s], predicates[p], names[o]) for _, seen in found for s, p, o in sorted(seen)
    )
    return {
        "videos_read": len(records),
        "labels": [{"label": name, "videos": n} for name, n in labels.most_common(COMMONEST)],
        "relations": [
            {"subject": s, "predicate": p, "object": o, "videos": n}
            for (s, p, o), n in relations.most_common(COMMONEST)
        ],
    }


def _by_cause(failures: Mapping[str, str]) -> list[dict[str, Any]]:
    """Failures whose causes differ only in paths and numbers, commonest first."""
    groups = defaultdict(list)
    for id, cause in failures.items():
        groups[re.sub(r"\d+", "0", _PATH.sub("", cause))].append(id)
    return [
        {"cause": failures[ids[0]], "videos": len(ids), "examples": ids[:5]}
        for ids in sorted(groups.values(), key=len, reverse=True)
    ]


def format_bytes(size: float) -> str:
    power = min(max(len(str(int(size))) - 1, 0) // 3, 5)
    return f"{size / 1000**power:.1f} {'kMGTP'[power - 1]}B" if power else f"{size:.0f} B"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shape(shape: list[int | None]) -> str:
    return "(" + ", ".join("*" if length is None else str(length) for length in shape) + ")"


def describe(summary: Mapping[str, Any]) -> str:
    """A summary as text for a terminal."""
    facts = [_count(summary["videos"], "video")]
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
        size = f", {format_bytes(stage['bytes'])} in {_count(stage['parts'], 'part')}"
        lines += [
            "",
            f"{name}: {about}{_count(stage['videos'], 'video')}{size * bool(stage['parts'])}",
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
            lines.append(f"  and {_count(others, 'other cause')}, which --json lists")
    if summary["estimated"]:
        lines += [
            "",
            f"The videos of each stage are estimated from a sample of {COUNTED_VIDEOS:,}.",
        ]
    # Ids and causes are users' text: a control character in them must not drive the terminal.
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in s) for s in lines)
