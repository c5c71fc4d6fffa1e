"""What the page says about the whole corpus, and which videos it shows."""

from collections.abc import Mapping
from itertools import chain, zip_longest

from ...redaction import redact
from ..format.spec import FRAMES
from ..maintenance.summary import Contents, by_cause, commonest
from ..reader import Store
from ..spans import KINDS
from .sampled import Json

MOST_CAUSES, MOST_FILES = 20, 200  # the failures that are listed, and the files of each


def _terms(found: Contents) -> tuple[frozenset[str], set[str]]:
    return found.labels, {predicate for _, predicate, _ in found.relations}


def choose(store: Store, surveyed: Mapping[str, Contents], count: int) -> list[str]:
    """An example of each of the commonest terms, so that filters find something; then any."""
    terms = {id: _terms(found) for id, found in surveyed.items()}
    ranked = (
        [(kind, name) for name, _ in commonest(both[kind] for both in terms.values())]
        for kind in (0, 1)
    )
    chosen: list[str] = []
    for kind, name in filter(None, chain(*zip_longest(*ranked))):
        if len(chosen) < count and not any(name in terms[id][kind] for id in chosen):
            chosen.append(next(id for id, both in terms.items() if name in both[kind]))
    others = store.ids_with(FRAMES)[:count] if len(surveyed) < count else []
    return sorted(list(dict.fromkeys([*chosen, *surveyed, *others]))[:count])


def overview(store: Store, surveyed: Mapping[str, Contents], shown: Mapping[str, Contents]) -> Json:
    """`contents` also covers the surveyed videos that are not shown, so a filter can name them."""
    terms = [_terms(found) for found in surveyed.values()]
    url = redact(store.url)
    return {
        "url": url,
        "name": url.rpartition("/")[2],
        "videos": len(store),
        "failed": len(store.failures),
        "surveyed": len(surveyed),
        "stages": [(name, spec.settings.get("model")) for name, spec in store.stages.items()],
        "vocabulary": {"labels": store.labels, "predicates": store.predicates},
        "spatial": [name for name, kind in KINDS.items() if kind == "spatial"],
        "labels": commonest(labels for labels, _ in terms),
        "predicates": commonest(predicates for _, predicates in terms),
        "contents": [
            {"id": id, "labels": sorted(found.labels), "relations": sorted(found.relations)}
            for id, found in sorted({**surveyed, **shown}.items())
        ],
        "failures": [
            {
                "cause": cause,
                "count": len(ids),
                "files": [(id, store.failures[id]) for id in ids[:MOST_FILES]],
            }
            for cause, ids in by_cause(store.failures)[:MOST_CAUSES]
        ],
    }
