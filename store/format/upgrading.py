"""Making a folder ready to be written to: a new store, or one of format 1."""

from contextlib import suppress

import numpy as np

from ..errors import DamageError
from .catalogue import VERSION, check_target, version_of, write_root
from .encoding import ensure_group
from .files import Folder
from .journal import JOURNAL, write_commit
from .parts import OWN_LINEAGE, VIDEOS, Draft, Ints, Part
from .snapshot import PART, ROW, Snapshot, rows_by_part
from .version1 import files_of


def prepare(folder: Folder) -> None:
    """Many processes may do so at once. Of format 1, only the root's version is changed."""
    if not check_target(folder):
        write_root(folder)
    elif version_of(folder) < VERSION:
        snapshot = Snapshot(folder, quiet=True)
        if snapshot.catalogue.version < VERSION:
            list_from_frames(folder, *snapshot.videos_in_frames())
            write_root(folder)
    ensure_group(folder, JOURNAL)


def list_from_frames(folder: Folder, parts: list[Part], table: Ints) -> None:
    """Add to the list of videos those that some rows of `frames` are about, at the same rank."""
    ids: list[str] = []
    notes, heads, files, time = [], [], [], 0
    shares = rows_by_part(table[PART], table[ROW])
    for number, places in shares:
        part, rows = parts[number], table[ROW, places]
        with suppress(DamageError):  # `verify` names it
            named, sources = part.ids(), part.read_notes()
            files.append(files_of(part)[:, rows])
            ids += [named[row] for row in rows.tolist()]
            notes += [sources[row][:4] for row in rows.tolist()]
            heads.append(table[:PART, places])
            time = max(time, part.time)
        if ids and (len(ids) >= 25_000 or number == shares[-1][0]):
            draft = Draft(ids, np.concatenate(heads, 1), {}, notes, np.concatenate(files, 1))
            write_commit(folder, time, None, [(VIDEOS, OWN_LINEAGE, draft)])
            ids, notes, heads, files = [], [], [], []
