"""Writing chosen rows of parts into new parts. Folding, compacting and removing all do it so.

A new part is committed before its sources are removed, and its rows keep their rank. So at every
moment each row is in the store at least once, and either copy reads the same. The new part has the
later name, so that no other process takes it for the spare one.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..errors import DamageError
from .catalogue import Catalogue
from .encoding import METADATA, ensure_group
from .files import Folder
from .journal import Commit, file_of
from .listing import lineage_of, part_paths, time_of
from .outages import persist
from .parts import (
    NOTES,
    RECEIPT,
    REPLACED,
    VIDEOS,
    Column,
    Draft,
    Ints,
    Part,
    discard,
    part_name,
    write_part,
)
from .snapshot import Snapshot
from .streaming import stream

PART_BYTES = 2 << 30
PART_ROWS = 50_000  # a part's ids and sources are parsed whole


class Share(NamedTuple):
    """Some rows of a part, sorted, and the folder that they belong in."""

    part: Part
    rows: Ints
    group: str

    @property
    def is_in_place(self) -> bool:
        part = self.part
        is_plain = type(part) is Part and not isinstance(part.folder, Commit)
        return is_plain and (len(self.rows), self.group) == (part.rows, part.group)


@dataclass
class Merged:
    written: int = 0  # parts
    removed: int = 0  # parts, those of the journal among them
    rows_dropped: int = 0
    errors: list[DamageError] = field(default_factory=list)


def whole(part: Part, catalogue: Catalogue) -> Share:
    """All rows of a part, for its stage's folder unless its lineage has been replaced."""
    lineage = catalogue.stages.get(part.stage)
    replaced = lineage is not None and lineage.name != part.lineage
    return Share(part, np.arange(part.rows), f"{REPLACED}/{part.stage}" if replaced else part.stage)


def merge(
    folder: Folder, shares: Sequence[Share], check: Callable[[], None] = lambda: None
) -> Merged:
    """Replace parts by their shares, in as few parts as will hold them.

    A source with damage stays, and so does a file of the journal unless all its parts have shares.
    `check` is called before any source is removed.
    """
    result = Merged()
    waiting = Counter(file_of(share.part) for share in shares)
    sources = defaultdict(list)
    for share in shares:
        sources[file_of(share.part)].append(share)
    for file, own in sources.items():
        if isinstance(commit := own[0].part.folder, Commit):
            waiting[file] += len(commit.parts) - len({share.part.path for share in own})

    def write(kept: list[Share]) -> None:
        first, time = kept[0], max(share.part.time for share in kept) + 1
        prepare_group(folder, first.group)
        path = f"{first.group}/{part_name(first.part.lineage, time)}"
        write_part(folder, path, draft_of(folder, kept))

    def finish(batch: list[Share]) -> None:
        if kept := [share for share in batch if len(share.rows)]:
            persist(folder.address, lambda: write(kept))
            result.written += 1
        waiting.subtract(files := [file_of(share.part) for share in batch])
        done = [sources[file] for file in dict.fromkeys(files) if not waiting[file]]
        check()
        folder.map(lambda own: remove_source(folder, own[0].part), done)
        for own in done:
            parts = {share.part.path: share.part.rows for share in own}
            result.removed += len(parts)
            result.rows_dropped += sum(parts.values()) - sum(len(share.rows) for share in own)

    pending = [b for b in batches(shares) if len(b) > 1 or not b[0].is_in_place][::-1]
    while pending:
        batch = pending.pop()
        try:
            finish(batch)
        except (FileNotFoundError, DamageError) as error:  # if gone, another process merged it
            if len(batch) > 1:
                halves = batch[len(batch) // 2 :], batch[: len(batch) // 2]
                pending += [half for half in halves if len(half) > 1 or not half[0].is_in_place]
            if isinstance(error, DamageError):
                result.errors.append(error)
    return result


def remove_source(folder: Folder, part: Part) -> None:
    if isinstance(part.folder, Commit):
        folder.remove(part.folder.file)
    else:
        discard(folder, part.path)


def prepare_group(folder: Folder, group: str) -> None:
    if group.startswith("_"):
        for path in dict.fromkeys([group.partition("/")[0], group]):
            ensure_group(folder, path)


def batches(shares: Iterable[Share]) -> Iterator[list[Share]]:
    """Groups of shares, oldest first, each to become at most one part."""
    alike = defaultdict(list)
    for share in sorted(shares, key=lambda share: share.part.name):
        part = share.part
        if not (
            share.is_in_place and (2 * part.nbytes >= PART_BYTES or 2 * part.rows >= PART_ROWS)
        ):
            arrays = [(n, a.dtype, a.shape[1:], part.axes(n)) for n, a in part.arrays.items()]
            alike[share.group, part.lineage, NOTES in part.documents, *arrays].append(share)
    for similar in alike.values():
        batch: list[Share] = []
        rows, size = 0, 0.0
        for share in similar:
            more = share.part.nbytes * len(share.rows) / share.part.rows
            if rows and (rows + len(share.rows) > PART_ROWS or size + more > PART_BYTES):
                yield batch
                batch, rows, size = [], 0, 0.0
            batch.append(share)
            rows, size = rows + len(share.rows), size + more
        yield batch


def _refuse(row: int, error: DamageError) -> NoReturn:
    raise error


def draft_of(folder: Folder, shares: list[Share]) -> Draft:
    """The shares as one part. Their arrays are read, and checked, as it is written."""
    first = shares[0].part

    def joined(read: Any) -> Ints:
        return np.concatenate(folder.map(lambda s: read(s.part)[:, s.rows], shares), axis=1)

    def picked(read: Any) -> list[Any]:
        pairs = zip(folder.map(lambda share: read(share.part), shares), shares, strict=True)
        return [values[row] for values, share in pairs for row in share.rows.tolist()]

    def column(name: str) -> Column:
        start, stop, checksums, offset, end = joined(lambda part: part.extents(name))
        data = (block for part, rows, _ in shares for block in stream(part, name, rows, _refuse))
        dtype, shape = first.arrays[name][:2]
        return Column(
            dtype, shape[1:], first.axes(name), stop - start, end - offset, checksums, data
        )

    return Draft(
        picked(Part.ids),
        joined(lambda part: part.head()),
        {name: column(name) for name in first.arrays},
        picked(lambda part: part.read_notes()) if NOTES in first.documents else None,
        joined(Part.files) if first.stage == VIDEOS else None,
    )


def fold(folder: Folder, commits: Sequence[Commit]) -> Merged:
    """Turn commits of the journal into parts."""
    if not commits:
        return Merged()
    catalogue = Catalogue(folder)
    return merge(folder, [whole(part, catalogue) for commit in commits for part in commit.parts])


def drop_rows(folder: Folder, unwanted: Sequence[Share]) -> Merged:
    """Write parts anew without these rows."""
    catalogue, shares = Catalogue(folder), {}
    for part in (share.part for share in unwanted):
        for each in part.folder.parts if isinstance(part.folder, Commit) else ():
            shares[file_of(each), each.path] = whole(each, catalogue)
    for part, rows, group in unwanted:
        kept = shares.get(
            name := (file_of(part), part.path), Share(part, np.arange(part.rows), group)
        )
        shares[name] = kept._replace(rows=np.setdiff1d(kept.rows, rows))
    return merge(folder, list(shares.values()))


def sort_lineages(folder: Folder) -> None:
    """Leave in each stage's folder the parts of its present lineage, all and only those.

    Our readers find parts in either place. This is for those who read the store with plain Zarr.
    """
    catalogue, snapshot = Catalogue(folder), None
    for stage, lineage in catalogue.stages.items():
        paths, aside = part_paths(folder, stage), f"{REPLACED}/{stage}"
        moves = {
            path: aside
            for path in paths
            if not path.startswith(aside) and not path.startswith(f"{stage}/{lineage.name}")
        }
        if any(path.startswith(f"{aside}/{lineage.name}") for path in paths):
            snapshot = snapshot or Snapshot(folder, quiet=True)
            chosen = snapshot.chosen(stage)
            used = [chosen.parts[number] for number in np.unique(chosen.part[chosen.readable])]
            moves |= {part.path: stage for part in used if part.group == aside}
        for path, group in moves.items():
            with suppress(FileNotFoundError):  # unfinished, or moved by another process
                folder.confirm(f"{path}/{METADATA}")
                prepare_group(folder, group)
                name = part_name(lineage_of(path), time_of(path) + 1)
                folder.move_tree(path, f"{group}/{name}", last=[METADATA, RECEIPT])
                discard(folder, path)
