"""What is left to do: the corpus minus what the store has committed."""

import filecmp
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...extractors.errors import ModelError
from ...manifests.entry import Entry
from ...manifests.errors import ManifestError
from ...manifests.stamps import stamps
from ...store.format.spec import StageSpec
from ...store.reader import Store
from ..errors import RecipeError
from .differences import changed_stages
from .recipe import Stages, with_dependents, with_stored


class Task(NamedTuple):
    entry: Entry
    stamp: int  # the state of the source file that the results belong to
    stages: tuple[str, ...]


class Shard(NamedTuple):
    """One of `total` shares of a corpus. A video's share depends on nothing but its id."""

    number: int = 0
    total: int = 1

    def has(self, video_id: str) -> bool:
        key = video_id.encode(errors="surrogateescape")
        return self.total == 1 or zlib.crc32(key) % self.total == self.number


@dataclass
class Plan:
    stages: Stages
    tasks: list[Task] = field(default_factory=list)
    missing: list[Entry] = field(default_factory=list)  # needed, but the file is not there
    complete: int = 0  # videos with nothing left to do
    recovered: list[str] = field(default_factory=list)  # complete, yet listed as failed
    digests: dict[str, dict[str, str]] = field(default_factory=dict)  # of each stage's weights
    kept: dict[str, StageSpec] = field(default_factory=dict)  # stages that stay as they are stored

    @property
    def running(self) -> set[str]:
        """The stages that some task needs."""
        return {name for names in {task.stages for task in self.tasks} for name in names}


def make_plan(
    entries: Sequence[Entry],
    stages: Stages,
    store: Store | None,
    redo: Collection[str] = (),
    shard: Shard = Shard(),  # noqa: B008 (immutable)
    fetch_weights: bool = True,
) -> Plan:
    """Raises, having written nothing, if the recipe or the corpus conflicts with the store."""
    if unknown := set(redo) - set(stages):
        raise RecipeError(f"cannot redo {min(unknown)!r}: this run has {', '.join(stages)}")
    if not 0 <= shard.number < shard.total:
        raise RecipeError(f"no shard {shard.number}/{shard.total}: I counts from 0 and is below N")
    stored = store.stages if store is not None else {}
    if taken := [name for name in stages if name in stored and stored[name].imported]:
        raise RecipeError(f"the store's stage {taken[0]} was imported, and cannot be extracted")
    stages = with_stored(stages, stored, redo)
    have = {name: store.stamps(name) for name in stages if store is not None and name in stored}
    # A stage that holds no video yet has nothing to lose.
    allowed = {*with_dependents(stages, redo), *(name for name in have if not have[name])}
    changed_stages(stages, {}, {n: s for n, s in stored.items() if not s.weights}, allowed)

    plan, unavailable = Plan(stages), {}
    for name, stage in stages.items() if fetch_weights else ():
        try:
            plan.digests[name] = stage.weights()
        except ModelError as error:
            unavailable[name] = ModelError(f"stage {name}: {error}")
            if not have.get(name):  # otherwise it is no obstacle unless the stage has work left
                raise unavailable[name] from error
    replaced = with_dependents(stages, changed_stages(stages, plan.digests, stored, allowed))
    if replaced:
        _refuse_dropping(entries, stages, {name: have.get(name, {}) for name in replaced})
    plan.kept = {name: stored[name] for name in have if name not in replaced}

    _assign(plan, [entry for entry in entries if shard.has(entry.id)], have, store)
    if blocked := unavailable.keys() & (plan.running | set(replaced)):
        raise unavailable[min(blocked)]
    return plan


def _assign(
    plan: Plan,
    entries: Sequence[Entry],
    have: dict[str, dict[str, int]],
    store: Store | None,
) -> None:
    stages = plan.stages

    @cache
    def left(done: tuple[bool, ...]) -> tuple[str, ...]:
        return with_dependents(stages, (n for n, d in zip(stages, done, strict=True) if not d))

    kept = [have[name] if name in plan.kept else {} for name in stages]
    known = have.get("frames", {})
    sources = cache(lambda: store.sources() if store is not None else {})
    # With a stage left out of the recipe, a failure may be that stage's.
    failed = store.failures if store is not None and store.stages.keys() <= stages.keys() else {}
    for entry, found in zip(entries, stamps(entries), strict=True):
        stamp = known.get(entry.id) if found is None else found
        if stamp is None:
            plan.missing.append(entry)
            continue
        if known.get(entry.id, stamp) != stamp:
            _refuse_namesake(entry, sources()[entry.id].path)
        names = left(tuple([rows.get(entry.id) == stamp for rows in kept]))
        if not names:
            plan.complete += 1
            if entry.id in failed:
                plan.recovered.append(entry.id)
        elif found is None and any(stages[name].decodes for name in names):
            plan.missing.append(entry)
        else:
            plan.tasks.append(Task(entry, stamp, names))


def _refuse_namesake(entry: Entry, stored_path: str) -> None:
    """A changed or moved file replaces its results; another file with the same id must not."""
    if stored_path == entry.path or stamps([Entry(entry.id, stored_path)]) == [None]:
        return
    with suppress(OSError):
        same = Path(stored_path).samefile(entry.path)
        if same or filecmp.cmp(stored_path, entry.path, shallow=False):
            return
    raise ManifestError(
        f"two files have the id {entry.id!r}: {stored_path}, which is in the store, and"
        f" {entry.path}. Give them distinct ids in a manifest, or write to another store."
    )


def _refuse_dropping(
    entries: Sequence[Entry], stages: Stages, replaced: dict[str, dict[str, int]]
) -> None:
    """Replacing a stage deletes it for every shard, so all its videos must be able to run again."""
    names, stored = ", ".join(replaced), set().union(*replaced.values())
    if others := stored.difference(entry.id for entry in entries):
        raise RecipeError(
            f"redoing {names} would drop the results of {len(others)} stored videos"
            f" that these sources do not list, such as {min(others)!r}. List every video, or give"
            " no source to take those of the store."
        )
    if any(stages[name].decodes for name in replaced):
        needed = [entry for entry in entries if entry.id in stored]
        if lost := [e for e, stamp in zip(needed, stamps(needed), strict=True) if stamp is None]:
            raise ManifestError(
                f"redoing {names} would lose the stored results of {len(lost)} videos"
                f" whose files are missing, such as {lost[0].path}"
            )
