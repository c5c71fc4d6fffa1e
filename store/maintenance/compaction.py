"""`vidgraph compact`: merge small parts, and drop the rows whose replacements exist."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..errors import ChangedError
from ..format.catalogue import Catalogue
from ..format.encoding import METADATA, Layout
from ..format.files import TEMPORARY, Folder, Url, folder_at
from ..format.folder import DEBRIS_SECONDS
from ..format.journal import JOURNAL, file_of
from ..format.listing import committed_so_far
from ..format.merging import Share, merge, sort_lineages
from ..format.outages import riding_out
from ..format.parts import FAILURES, KEY, REPLACED, VIDEOS, Ints, Part
from ..format.snapshot import PART, ROW, Flags, Snapshot, positions, rows_by_part
from ..format.unfinished import Unfinished
from ..format.upgrading import prepare
from ..format.version1 import with_dimension_names


@dataclass
class Compaction:
    parts_before: int = 0
    parts_after: int = 0
    rows_dropped: int = 0
    rows_aside: int = 0  # replaced rows that stay, since their replacements are not all there
    debris: int = 0  # unfinished parts and uploads, and temporary files, removed


def compact(url: Url, grace: float = DEBRIS_SECONDS) -> Compaction:
    """Safe beside writers, readers and other compactions, and if killed.

    An unfinished part is debris once it has not been written to for `grace` seconds. Parts found
    damaged stay as they are; the rest is compacted, and then a DamageError is raised.
    """
    folder = folder_at(url)
    stages = [*Catalogue(folder).stages, VIDEOS, FAILURES]
    with riding_out(folder.address):
        return _compact(folder, stages, grace)


def _compact(folder: Folder, stages: list[str], grace: float) -> Compaction:
    prepare(folder)
    sort_lineages(folder)
    _name_dimensions(Catalogue(folder))
    # Only rows from before the snapshot can be judged by it.
    earlier = committed_so_far(folder, stages)
    snapshot = Snapshot(folder, quiet=True)
    shares = [share for share in _shares(snapshot) if file_of(share.part) in earlier]
    debris = _clear_debris(folder, stages, snapshot.unmarked, grace)

    def check_recipe() -> None:
        now = Catalogue(folder).specs
        if any(now.get(name) != spec for name, spec in snapshot.catalogue.specs.items()):
            raise ChangedError(f"the recipe of {folder.url} changed meanwhile: compact it again")

    merged = merge(folder, shares, check_recipe)
    if errors := [*snapshot.catalogue.damaged.values(), *merged.errors, *snapshot.damaged.values()]:
        raise errors[0]
    before = len({(file_of(share.part), share.part.path) for share in shares})
    return Compaction(
        before,
        before - merged.removed + merged.written,
        merged.rows_dropped,
        sum(len(share.rows) for share in shares if share.group.startswith(REPLACED)),
        debris + Unfinished(folder).drop_abandoned(),
    )


def _name_dimensions(catalogue: Catalogue) -> None:
    for stage, lineage in catalogue.stages.items():
        for name, record in lineage.tables.items():
            if (layout := Layout.parse(record)).axes is None:
                metadata = with_dimension_names(layout).metadata(name)
                catalogue.folder.publish(f"{stage}/{name}/{METADATA}", [metadata])


def _shares(snapshot: Snapshot) -> Iterator[Share]:
    """What to keep of every part. Rows that do not count are set aside, if they are kept."""
    listed = snapshot.videos
    kept = np.concatenate([[listed.part, listed.row], snapshot.removals[[PART, ROW]]], axis=1)
    yield from _split(listed.parts, {VIDEOS: kept})
    parts, table = snapshot.standing_failures()
    yield from _split(parts, {FAILURES: table[[PART, ROW]]})

    failed = np.isin(snapshot.keys, table[KEY])
    # For each stage, the videos whose other rows stay. The last place is for unknown videos.
    held = {stage: np.append(np.zeros_like(failed), True) for stage in snapshot.catalogue.stages}
    for stage, present in reversed(snapshot.catalogue.stages.items()):
        found = {
            lineage: snapshot.candidates(stage, lineage) for lineage in snapshot.lineages(stage)
        }
        lacks = np.append(~snapshot.chosen(stage).readable, False)
        for lineage, (_, table) in found.items():
            waiting: Flags = np.zeros(len(lacks), bool)
            waiting[positions(snapshot.keys, table[KEY])] = True
            waiting &= lacks
            # While a redo is under way, all of it can be undone.
            under_way = lineage != present.name and (waiting[:-1] & ~failed).any()
            held[stage] |= waiting | under_way
        for lineage, (parts, table) in found.items():
            counts = np.zeros(table.shape[1], bool)
            if lineage == present.name:
                counts = snapshot.videos_of(stage, table) >= 0
            videos = positions(snapshot.keys, table[KEY])
            # Of a video that has no results yet, rows are on their way in, as during a copy.
            counts |= (lineage == present.name) & ~np.append(listed.readable, False)[videos]
            aside = held[stage][videos] & ~counts
            places = table[[PART, ROW]]
            groups = {stage: places[:, counts], f"{REPLACED}/{stage}": places[:, aside]}
            yield from _split(parts, groups)
        # A row can come back only with the rows that it was computed from.
        needs = {need for past in snapshot.catalogue.history[stage] for need in past.spec.needs}
        for need in needs & held.keys():
            held[need] |= held[stage]


def _split(parts: list[Part], groups: dict[str, Ints]) -> Iterator[Share]:
    """Shares for the (2, n) part and row numbers of each group; an empty one for any other part."""
    unused = dict(enumerate(parts))
    for group, (numbers, rows) in groups.items():
        for number, places in rows_by_part(numbers, rows):
            unused.pop(number, None)
            yield Share(parts[number], rows[places].astype(np.int64), group)
    for part in unused.values():
        yield Share(part, np.empty(0, np.int64), "")


def _clear_debris(folder: Folder, stages: list[str], unmarked: set[str], grace: float) -> int:
    def idle(files: list[str]) -> bool:
        with suppress(FileNotFoundError):
            return all(time.time() - folder.modified(file) >= grace for file in files)
        return False

    removed = folder.abort_uploads(grace)
    for path in unmarked:
        # A writer that was only suspended finds its files gone, and commits nothing.
        if idle(list(folder.sizes(path)) or [path]) and METADATA not in folder.names(path):
            folder.remove_tree(path)
            removed += 1
    for group in ["", JOURNAL, *stages]:
        for name in folder.names(group):
            if name.startswith(TEMPORARY) and idle([file := f"{group}/{name}".lstrip("/")]):
                folder.remove(file)
                removed += 1
    return removed
