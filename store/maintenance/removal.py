"""`vidgraph remove`: delete videos, with every result that they have or had."""

from collections.abc import Iterable

import numpy as np

from ..errors import StoreError
from ..format.files import Url, folder_at
from ..format.merging import Share, drop_rows
from ..format.parts import FAILURES, VIDEOS
from ..format.snapshot import PART, Snapshot
from ..format.unfinished import Unfinished
from ..writer import Writer


def remove(url: Url, ids: Iterable[str]) -> int:
    """Returns how many videos are gone. They all vanish in one step; their bytes follow.

    After a kill, the same call or a compaction frees the rest.
    """
    folder, ids = folder_at(url), list(dict.fromkeys(ids))
    snapshot = Snapshot(folder, quiet=True)
    failed = {failure.id for failure in snapshot.failures()}  # format 1 lists these nowhere else
    present = [id for id in ids if snapshot.find(id) >= 0 or id in failed]
    if unknown := [id for id in set(ids).difference(present) if not snapshot.was_removed(id)]:
        raise StoreError(f"{folder.url} has no video {min(unknown)!r}; nothing was removed")
    writer = Writer(folder)
    for id in present:
        writer.remove(id)
    writer.close()
    Unfinished(folder).drop(ids)

    snapshot, void = Snapshot(folder, quiet=True), []
    for stage in [*snapshot.catalogue.stages, FAILURES, VIDEOS]:
        for lineage in snapshot.lineages(stage):
            parts, table = snapshot.rows(stage, lineage)
            removed = snapshot.is_removed(table)
            for number in np.unique(table[PART, removed]).tolist():
                rows = np.flatnonzero(removed[table[PART] == number])
                void.append(Share(parts[number], rows, parts[number].group))
    if errors := drop_rows(folder, void).errors:
        raise errors[0]
    return len(ids)
