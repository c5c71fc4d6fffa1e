"""What is left to do: the corpus and the recipe, minus what the store has."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from ...manifests.entry import Entry
from ...manifests.locations import is_url
from ...store.format.parts import VIDEOS, Part
from ...store.format.snapshot import Failure, Snapshot, keys_of, positions
from ...store.format.spec import Fingerprint, StageSpec, place_of
from ...store.writer import Proposal
from ..errors import RecipeError
from .differences import Comparison, with_dependents
from .footage import Identities, some, source_of
from .recipe import Recipe


class Task(NamedTuple):
    entry: Entry
    stages: tuple[str, ...]
    files: Fingerprint = Fingerprint()  # as far as the plan knows them
    footage: int | None = None  # None until the file has been read
    located: bool = False  # the store has this footage and its hash for the id already
    twin: str | None = None  # another id of this footage, whose results are copied


class Shard(NamedTuple):
    """One of `total` shares of a corpus. A video's share depends on nothing but its id."""

    number: int = 0
    total: int = 1

    def has(self, video_id: str) -> bool:
        if self.total == 1:
            return True
        return zlib.crc32(video_id.encode(errors="surrogateescape")) % self.total == self.number


@dataclass
class Plan:
    recipe: Recipe
    proposal: Proposal
    # The proposal would hide results and has none of its own, so the store waits for its first.
    provisional: bool = False
    tasks: list[Task] = field(default_factory=list)
    complete: int = 0  # videos with nothing left to do
    missing: list[Failure] = field(default_factory=list)  # for want of a file
    notices: list[str] = field(default_factory=list)  # for the user, before any work
    understood: list[str] = field(default_factory=list)  # how the sources were read
    unread: dict[str, str] = field(default_factory=dict)  # by id, why a row's segment is unknown
    # What the store's own tables lack.
    arriving: list[Entry] = field(default_factory=list)  # of all shards
    relisted: list[Entry] = field(default_factory=list)
    relocated: list[Task] = field(default_factory=list)
    unhashed: list[Task] = field(default_factory=list)
    recovered: list[Failure] = field(default_factory=list)  # listed as failed, yet done

    @property
    def running(self) -> set[str]:
        """The stages that some task needs."""
        return {name for names in {task.stages for task in self.tasks} for name in names}


def make_plan(
    corpus: Sequence[Entry] | None,
    recipe: Recipe,
    snapshot: Snapshot,
    redo: Collection[str] = (),
    shard: Shard = Shard(),  # noqa: B008 (immutable)
    same_footage: bool = False,
    fetch_weights: bool = True,
) -> Plan:
    """Raises, having written nothing, if the recipe or the corpus conflicts with the store.

    Without a `corpus`, the store's own videos are taken.
    """
    stored = snapshot.catalogue.specs
    if unknown := set(redo) - {*recipe.asked, *(n for n, s in stored.items() if not s.imported)}:
        raise RecipeError(f"cannot redo {min(unknown)!r}: this run has {', '.join(recipe.asked)}")
    if not 0 <= shard.number < shard.total:
        raise RecipeError(f"no shard {shard.number}/{shard.total}: I counts from 0 and is below N")
    asked = {*recipe.asked, *with_dependents(stored, redo)}
    for name, spec in reversed(stored.items()):
        asked |= set(spec.needs) if name in asked else set()
    compared = Comparison(recipe.among(asked), snapshot, redo, fetch_weights)

    listed = np.zeros(len(snapshot.keys) + 1, bool)
    known = positions(snapshot.keys, keys_of([entry.id for entry in corpus or ()]))
    listed[known] = True
    entries = [*(corpus or ()), *_stored_entries(snapshot, listed[:-1], corpus is None, bool(redo))]
    ids = Identities([entry for entry in entries if shard.has(entry.id)], snapshot, same_footage)
    everything = {name for name, spec in stored.items() if not spec.imported} | asked
    if ids.changed and everything != asked:
        compared = Comparison(recipe.among(everything), snapshot, redo, fetch_weights)

    after = snapshot.with_specs(compared.specs.values())
    plan = Plan(recipe, Proposal(list(compared.specs.values()), stored))
    plan.provisional = _hides_all(snapshot, after)
    plan.arriving = list(compress(corpus or (), (known < 0).tolist()))
    plan.relisted = [ids.entries[i] for i in ids.relisted]
    twins = ids.twins(listed if corpus else ~listed)
    plan.notices = _notices(plan, ids, twins, stored)
    _assign(plan, ids, after, asked, everything, twins)
    tableless = [n for n, e in after.catalogue.stages.items() if e.spec.shared and not e.tables]
    needed = plan.running | asked.intersection(tableless)
    for name, error in (compared.unavailable | recipe.unloadable).items():
        if name in needed:
            raise error
    if fetch_weights:
        vocabulary = {
            k: v for spec in after.catalogue.specs.values() for k, v in spec.vocabulary.items()
        }
        tables = {
            f"{name}/{key}": table
            for name in needed.intersection(tableless)
            for key, table in plan.recipe.stages[name].tables(vocabulary).items()
        }
        plan.proposal = plan.proposal._replace(tables=tables)
    return plan


def _stored_entries(
    snapshot: Snapshot, listed: np.ndarray, every: bool, redoing: bool
) -> Iterable[Entry]:
    """The store's videos that a run takes besides those `listed` by its sources.

    A redo takes all that have results, or it would hide them. It retries none that never had any.
    """
    wanted = ~listed & (every | (redoing & snapshot.videos.readable))
    if redoing and every:
        failed = np.isin(snapshot.keys, keys_of([failure.id for failure in snapshot.failures()]))
        wanted &= snapshot.videos.readable | ~failed
    if not wanted.any():
        return []
    ids, notes = (
        snapshot.gather(VIDEOS, Part.ids),
        snapshot.gather(VIDEOS, lambda p: p.read_notes()),
    )
    entries = (Entry(ids[video], *notes[video][:4]) for video in np.flatnonzero(wanted).tolist())
    return sorted(entries, key=lambda entry: (entry.path, entry.id))  # a file's segments in a row


def _hides_all(before: Snapshot, after: Snapshot) -> bool:
    specs = before.catalogue.specs
    changed = [n for n in specs if before.lineage(n) != after.lineage(n) and not specs[n].shared]
    return any(before.have(n).any() for n in changed) and not any(
        after.have(n).any() for n in changed
    )


def _notices(
    plan: Plan, ids: Identities, twins: dict[int, str], stored: dict[str, StageSpec]
) -> list[str]:
    notices = []
    if twins:
        lines = [
            f"{ids.entries[i].id!r} is {id!r}: {source_of(ids.entries[i])}"
            for i, id in twins.items()
        ]
        notices.append(
            f"The store has {len(twins):,} of these videos under another id:{some(lines)}\n"
            "Their results are copied, not computed. `vidgraph remove` drops the ids not wanted."
        )
    places = np.fromiter((place_of(entry[1:]) for entry in plan.arriving), np.int64)
    _, first, group = np.unique(places, return_index=True, return_inverse=True)
    if len(repeats := np.flatnonzero(first[group] != np.arange(len(places)))):
        pairs = ((plan.arriving[i], plan.arriving[first[group[i]]]) for i in repeats.tolist())
        lines = [f"{again.id!r} is {entry.id!r}: {source_of(entry)}" for again, entry in pairs]
        notices.append(f"The sources list one video under two ids:{some(lines)}")
    if ids.changed:
        lines = [str(source_of(ids.entries[i])) for i in ids.changed]
        imported = [name for name, spec in stored.items() if spec.imported]
        again = f"\nImport {' and '.join(imported)} again for them." if imported else ""
        notices.append(f"These files have changed, and go through every stage:{some(lines)}{again}")
    return notices


def _segments_together(tasks: list[Task]) -> list[Task]:
    """A remote file's segments in a row, as only then do they share its download."""
    first: dict[str, int] = {}
    places = [
        first.setdefault(task.entry.path, i) if is_url(task.entry.path) else i
        for i, task in enumerate(tasks)
    ]
    return [tasks[i] for i in np.argsort(places, kind="stable").tolist()] if first else tasks


def _assign(
    plan: Plan,
    ids: Identities,
    store: Snapshot,
    asked: set[str],
    everything: set[str],
    twins: dict[int, str],
) -> None:
    """`store` has the run's stages. A changed video gets `everything`, others what is `asked`."""
    changed = np.array(ids.changed, int)
    footage = np.array([ids.footage(i) for i in ids.changed], np.int64)
    store = store.with_footage(ids.videos[changed], footage) if ids.changed else store
    specs = {n: s for n, s in store.catalogue.specs.items() if n in everything and not s.shared}
    videos = ids.videos.copy()
    videos[list(twins)] = [store.find(id) for id in twins.values()]
    has = np.array([np.append(store.have(name), False)[videos] for name in specs]).T
    lacks = ~has & np.isin(list(specs), list(asked))
    lacks[changed] = ~has[changed]

    def task(i: int, stages: tuple[str, ...] = ()) -> Task:
        files = ids.files(i)
        located = bool(ids.has_results[i] and files.content) and i not in unlocated
        return Task(ids.entries[i], stages, files, ids.footage(i), located, twins.get(i))

    @cache
    def split(flags: bytes) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The stages that are lacking, and those of them that can do without the file."""
        names = tuple(compress(specs, flags))
        blocked = with_dependents(
            specs,
            [n for n in names if n not in plan.recipe.stages or plan.recipe.stages[n].decodes],
        )
        return names, tuple(name for name in names if name not in blocked)

    # A file that has changed back has results already. Any other keeps its old ones meanwhile.
    unlocated = {i for i in ids.changed if not has[i].any()}
    plan.relocated = [task(i) for i in [*ids.moved, *ids.changed] if i not in unlocated]
    work = lacks.any(1)
    work[list(twins)] = True
    plan.complete = int((~work).sum())
    plan.unhashed = [task(i) for i in ids.unhashed if not work[i]]
    for i in np.flatnonzero(work).tolist():
        names, fileless = split(lacks[i].tobytes())
        if i in ids.absent and names != fileless:
            blocked = next(name for name in names if name not in fileless)
            plan.missing.append(Failure(ids.entries[i].id, blocked, ids.absent[i]))
            names = fileless
        if names or i in twins:
            plan.tasks.append(task(i, names))

    plan.tasks = _segments_together(plan.tasks)

    failures = store.failures()
    done = np.isin(keys_of([failure.id for failure in failures]), store.keys[ids.videos[~work]])
    covered = asked | ({None} if asked >= specs.keys() else set())
    plan.recovered = [failure for failure in compress(failures, done) if failure.stage in covered]
