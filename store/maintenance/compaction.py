"""`vidgraph compact`: merge small parts, and drop rows that no longer count.

A merged part is committed before its sources are removed, and its rows keep their rank. So at
every moment each row is in the store at least once, and either copy reads the same.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..errors import DamageError
from ..format.catalogue import FAILURES, FAILURES_EDITION, drop_replaced
from ..format.encoding import METADATA
from ..format.files import TEMPORARY, Folder, Url, folder_at
from ..format.parts import KEY, NOTES, RUN, TIME, Clock, Column, Ints, Part, discard, write_part
from ..format.snapshot import PART, ROW, Snapshot, positions
from ..format.streaming import rows_by_part, scan
from ..format.unfinished import Unfinished

PART_BYTES = 1 << 30
PART_ROWS = 50_000  # a part's ids and sources are parsed whole


@dataclass
class Compaction:
    parts_before: int = 0
    parts_after: int = 0
    rows_dropped: int = 0
    debris: int = 0  # unfinished parts, temporary files and parts of replaced stages removed


class _Share(NamedTuple):
    """The rows of a part that are kept."""

    part: Part
    rows: Ints


def compact(url: Url, grace: float = 3600) -> Compaction:
    """Safe beside writers, readers and other compactions, and if killed.

    An unfinished part is debris once it has not been written to for `grace` seconds. Parts found
    damaged stay as they are; the rest is compacted, and then a DamageError is raised.
    """
    folder = folder_at(url)
    result = Compaction(debris=drop_replaced(folder) + Unfinished(url).drop_abandoned())
    snapshot = Snapshot(folder, quiet=True)
    editions = {FAILURES: FAILURES_EDITION, **snapshot.catalogue.editions}
    errors = list(snapshot.catalogue.damaged.values())
    # Chosen before anything moves, as each stage is judged by its inputs.
    plans = {stage: _shares(snapshot, stage) for stage in editions}
    result.debris += _clear_debris(folder, list(editions), snapshot.unmarked, grace)
    clock = Clock(folder, list(editions))
    for stage, shares in plans.items():
        result.parts_before += len(shares)
        result.parts_after += len(shares)
        for batch in _batches(shares):
            try:
                if kept := [share for share in batch if len(share.rows)]:
                    _merge(folder, clock.name_part(stage, editions[stage]), kept)
            except FileNotFoundError:  # another compaction got there first
                continue
            except DamageError as error:
                errors.append(error)
                continue
            folder.map(lambda share: discard(folder, share.part.path), batch)
            result.parts_after -= len(batch) - bool(kept)
            result.rows_dropped += sum(share.part.rows - len(share.rows) for share in batch)
    if errors := errors + list(snapshot.damaged.values()):
        raise errors[0]
    return result


def _shares(snapshot: Snapshot, stage: str) -> list[_Share]:
    if stage == FAILURES:
        parts, table = snapshot.standing_failures()
    else:
        parts, table = snapshot.candidates(stage)
        if parts:
            table = table[
                :, (snapshot.videos_of(stage, table) >= 0) | _ahead(snapshot, stage, table)
            ]
    kept = {n: table[ROW, places] for n, places in rows_by_part(table[PART], table[ROW])}
    return [_Share(part, kept.get(n, np.empty(0, np.int64))) for n, part in enumerate(parts)]


def _ahead(snapshot: Snapshot, stage: str, table: Ints) -> np.ndarray:
    """Rows no older than any input that counts: their own inputs may be about to be committed."""
    videos = positions(snapshot.keys, table[KEY])
    ahead = np.ones(len(videos), bool)
    for name in {"frames", *snapshot.catalogue.row_inputs(stage)} if len(snapshot.keys) else ():
        chosen = snapshot.chosen(name)
        run, time = chosen.run[videos], chosen.time[videos]
        ahead &= (videos < 0) | (table[RUN] > run) | ((table[RUN] == run) & (table[TIME] >= time))
    return ahead


def _batches(shares: list[_Share]) -> Iterator[list[_Share]]:
    """Groups of parts, each to be replaced by at most one."""
    alike = defaultdict(list)
    for share in shares:
        part = share.part
        large = 2 * part.nbytes >= PART_BYTES or 2 * part.rows >= PART_ROWS
        if len(share.rows) < part.rows or not large:
            alike[tuple((n, a.dtype, a.shape[1:]) for n, a in part.arrays.items())].append(share)
    for similar in alike.values():
        batches: list[list[_Share]] = [[]]
        rows, size = 0, 0.0
        for share in similar:
            more = share.part.nbytes * len(share.rows) / share.part.rows
            if rows and (rows + len(share.rows) > PART_ROWS or size + more > PART_BYTES):
                batches.append([])
                rows, size = 0, 0.0
            batches[-1].append(share)
            rows, size = rows + len(share.rows), size + more
        yield from (b for b in batches if len(b) > 1 or len(b[0].rows) < b[0].part.rows)


def _refuse(row: int, error: DamageError) -> NoReturn:
    raise error


def _merge(folder: Folder, path: str, shares: list[_Share]) -> None:
    def column(name: str) -> Column:
        extents = folder.map(lambda share: share.part.extents(name)[:, share.rows], shares)
        starts, stops, checksums = np.concatenate(extents, axis=1)
        data = (block for part, rows in shares for block in scan(part, name, rows, _refuse))
        layout = shares[0].part.arrays[name]
        return Column(layout.dtype, layout.shape[1:], stops - starts, checksums, data)

    def picked(lists: list[list[Any]]) -> list[Any]:
        pairs = zip(lists, shares, strict=True)
        return [values[row] for values, share in pairs for row in share.rows.tolist()]

    ids = picked(folder.map(lambda share: share.part.ids(), shares))
    heads = folder.map(lambda share: share.part.head()[:, share.rows], shares)
    notes = None
    if NOTES in shares[0].part.documents:
        notes = picked(folder.map(lambda share: share.part.attributes(NOTES)["rows"], shares))
    columns = {name: column(name) for name in shares[0].part.arrays}
    write_part(folder, path, ids, np.concatenate(heads, axis=1), columns, notes)


def _clear_debris(folder: Folder, stages: list[str], unmarked: set[str], grace: float) -> int:
    def idle(files: list[str]) -> bool:
        with suppress(FileNotFoundError):
            return all(time.time() - folder.modified(file) >= grace for file in files)
        return False

    removed = 0
    for path in unmarked:
        files = list(folder.sizes(path))
        begun = int(path.rpartition("/")[2].split("-")[1]) / 1e9
        # A writer that was only suspended finds its files gone, and commits nothing.
        stale = idle(files) if files else time.time() - begun >= grace
        if stale and METADATA not in folder.names(path):
            folder.remove_tree(path)
            removed += 1
    for group in ["", *stages]:
        for name in folder.names(group):
            if name.startswith(TEMPORARY) and idle([file := f"{group}/{name}".lstrip("/")]):
                folder.remove(file)
                removed += 1
    return removed
