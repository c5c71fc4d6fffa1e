"""What the page says about the whole corpus, and which videos it shows."""

import random
from collections import Counter
from collections.abc import Mapping
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from ..format.spec import FRAMES
from ..maintenance.summary import summarise
from ..reader import Record, Store
from .video import confident

SURVEYED = 1000  # the most videos that are read for the commonest labels and relations
_CAUSES = 20

Terms = dict[str, list[str]]  # the "labels" and the "relations" that occur in one video


def survey(store: Store) -> dict[str, Terms]:
    """The terms of every video, or of a random sample that is the same each time."""
    ids = store.ids_with(FRAMES)
    ids = random.Random(0).sample(ids, min(SURVEYED, len(ids)))
    found = store.snapshot.folder.map(terms, [store[id] for id in ids])
    return dict(zip(ids, found, strict=True))


def terms(record: Record) -> Terms:
    store, found = record.store, Terms(labels=[], relations=[])
    if "tracks/labels" in record:
        found["labels"] = [store.labels[i] for i in np.unique(record["tracks/labels"])]
    elif "objects/labels" in record:
        labels = record["objects/labels"][confident(record)]
        found["labels"] = [store.labels[i] for i in np.unique(labels)]
    if "graph/spans" in record:  # They have the predicates of the edges, in far fewer rows.
        found["relations"] = [store.predicates[i] for i in np.unique(record["graph/spans"][:, 1])]
    return found


def commonest(surveyed: Mapping[str, Terms], kind: str) -> list[tuple[str, int]]:
    """Each label or relation with the number of videos that have it."""
    counts = Counter(name for found in surveyed.values() for name in set(found[kind]))
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def choose(surveyed: Mapping[str, Terms], count: int) -> list[str]:
    """An example of each of the commonest terms, so that filters find something; then any."""
    ranked = (
        [(kind, name) for name, _ in commonest(surveyed, kind)] for kind in ("labels", "relations")
    )
    chosen: list[str] = []
    for kind, name in filter(None, chain(*zip_longest(*ranked))):
        if len(chosen) < count and not any(name in surveyed[id][kind] for id in chosen):
            chosen.append(next(id for id, found in surveyed.items() if name in found[kind]))
    return sorted(list(dict.fromkeys([*chosen, *surveyed]))[:count])


def overview(store: Store, surveyed: Mapping[str, Terms]) -> dict[str, Any]:
    return {
        "name": store.url.rpartition("/")[2],
        "videos": len(store),
        "failed": len(store.failures),
        "surveyed": len(surveyed),
        "stages": [[name, spec.settings.get("model")] for name, spec in store.stages.items()],
        "labels": commonest(surveyed, "labels"),
        "relations": commonest(surveyed, "relations"),
        "failures": summarise(store)["failures"][:_CAUSES] if store.failures else [],
    }
