"""`vidgraph verify`: find damage. Only a repair writes: it drops what is damaged."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ..errors import DamageError
from ..format.catalogue import Catalogue
from ..format.encoding import METADATA, Layout, check_envelope
from ..format.files import Folder, Url, folder_at
from ..format.journal import JOURNAL, file_of
from ..format.listing import committed_so_far
from ..format.merging import Share, drop_rows
from ..format.parts import (
    DIGEST,
    EMPTY,
    FAILURES,
    INDEX,
    KEY,
    NOTES,
    REPLACED,
    VIDEOS,
    Ints,
    Part,
    discard,
)
from ..format.snapshot import PART, Snapshot, positions
from ..format.spec import FRAMES
from ..format.streaming import stream
from ..format.upgrading import list_from_frames
from ..format.version1 import with_dimension_names
from ..writer import Writer

DAMAGED = "damaged: "  # how the cause of such a failure starts


@dataclass
class Findings:
    videos: int = 0  # how many the store had
    damaged: dict[str, str] = field(default_factory=dict)  # id: cause, until it is extracted again
    faults: list[str] = field(default_factory=list)  # whatever cannot be put down to a video
    lacking: dict[str, list[str]] = field(default_factory=dict)  # id: stages

    @property
    def sound(self) -> bool:
        return not self.damaged and not self.faults


def verify(url: Url, repair: bool = False) -> Findings:
    """Check every byte of every row, and list the videos that lack a stage.

    A repair drops the damaged rows and lists their stages as failed, so that extracting or
    importing again makes just those. It leaves no mark against a row that is later put back.
    """
    folder, passed = folder_at(url), set[tuple[str, str]]()
    while True:
        with suppress(FileNotFoundError):  # compaction has moved a part: go on with the new ones
            audit = _Audit(folder, passed)
            break
    if repair and not audit.findings.sound:
        audit.repair()
    return audit.findings


def _damaged_rows(part: Part) -> dict[int, DamageError]:
    found: dict[int, DamageError] = {}
    try:
        part.ids()
        if NOTES in part.documents:
            part.read_notes()
        if part.stage == VIDEOS:
            part.files()
        index = f"{part.path}/{INDEX}"
        check_envelope(part.folder, index, part.index_layout, part.documents[INDEX])
        for name, layout in part.arrays.items():
            check_envelope(part.folder, f"{part.path}/{name}", layout)
            for _ in stream(part, name, np.arange(part.rows), found.__setitem__):
                pass
    except DamageError as error:
        part.confirm()
        return dict.fromkeys(range(part.rows), error)
    return found


def _listed_ids(folder: Folder, path: str) -> list[str]:
    """The ids of a part that cannot be opened, as far as they can be made out."""
    if not path.startswith(JOURNAL):
        with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            ids = json.loads(folder.read(f"{path}/{INDEX}/{METADATA}"))["attributes"]["ids"]
            return [str(id) for id in ids]
    return []


class _Audit:
    """One pass over a snapshot. `passed` holds the parts already found sound, and gains more."""

    def __init__(self, folder: Folder, passed: set[tuple[str, str]]) -> None:
        self._folder, self._passed, self._ids = folder, passed, cache(Part.ids)
        earlier = committed_so_far(folder, [FRAMES])
        self._snapshot = snapshot = Snapshot(folder, quiet=True)
        self.findings = findings = Findings(int(snapshot.videos.readable.sum()))
        self._bad_rows: list[Share] = []
        self._bad_tables: list[str] = []
        self._failures: dict[tuple[str, str], str] = {}  # by id and stage
        for stage in [VIDEOS, FAILURES, *snapshot.catalogue.stages]:
            for lineage in snapshot.lineages(stage):
                self._check_rows(stage, lineage)
        with suppress(DamageError):  # found just above
            for id, _, cause in snapshot.failures():
                if cause.startswith(DAMAGED):
                    findings.damaged.setdefault(id, cause)
        self._check_tables()
        for stage, error in snapshot.catalogue.damaged.items():
            findings.faults.append(
                f"{error.cause}: stage {stage} and those computed from it are hidden until you "
                "extract again with the recipe and settings that made them"
            )
        for path, error in snapshot.damaged.items():
            self._check_unopened(path, error)
        if unlisted := _unlisted(snapshot, earlier)[1].shape[1]:
            findings.faults.append(f"{unlisted:,} videos have results but are not listed as such")
        self._find_lacking()
        findings.damaged = dict(sorted(findings.damaged.items()))
        findings.faults = list(dict.fromkeys(findings.faults))

    def _check_rows(self, stage: str, lineage: str) -> None:
        snapshot = self._snapshot
        parts, table = snapshot.rows(stage, lineage)
        for number, part in enumerate(parts):
            name = file_of(part), part.path
            if name in self._passed or not (found := _damaged_rows(part)):
                self._passed.add(name)
                continue
            self._bad_rows.append(Share(part, np.array(sorted(found)), part.group))
            videos = positions(snapshot.keys, table[KEY, table[PART] == number])
            chosen = snapshot.chosen(VIDEOS if stage == FAILURES else stage)
            for row, error in found.items():
                video = videos[row]
                counts = video >= 0 and chosen.readable[video] and chosen.row[video] == row
                counts = counts and chosen.parts[chosen.part[video]].path == part.path
                if counts and (id := self._name(video)) is not None:
                    self._blame(id, stage, error)
                else:
                    self.findings.faults.append(error.cause)

    def _blame(self, id: str, stage: str, error: DamageError) -> None:
        self.findings.damaged[id] = DAMAGED + error.cause
        if stage != VIDEOS:
            self._failures[id, stage] = DAMAGED + error.cause

    def _name(self, video: int) -> str | None:
        """A video's id, from any part that can still say."""
        for stage in [VIDEOS, *self._snapshot.catalogue.stages]:
            chosen = self._snapshot.chosen(stage)
            with suppress(DamageError):
                if chosen.part[video] >= 0:
                    return self._ids(chosen.parts[chosen.part[video]])[chosen.row[video]]
        return None

    def _check_tables(self) -> None:
        catalogue = self._snapshot.catalogue
        for stage, lineage in catalogue.stages.items():
            try:
                for name, record in lineage.tables.items():
                    catalogue.table(stage, name)
                    path, layout = f"{stage}/{name}", Layout.parse(record)
                    try:
                        check_envelope(self._folder, path, layout)
                    except DamageError:
                        check_envelope(self._folder, path, with_dimension_names(layout))
            except DamageError as error:
                self.findings.faults.append(error.cause)
                self._bad_tables.append(stage)

    def _check_unopened(self, path: str, error: DamageError) -> None:
        snapshot, stage = self._snapshot, path.partition("/")[0]
        ids = [] if stage in (FAILURES, VIDEOS, REPLACED) else _listed_ids(self._folder, path)
        have = snapshot.have(stage) if ids else np.empty(0, bool)
        lost = [id for id in ids if (video := snapshot.find(id)) < 0 or not have[video]]
        for id in lost:
            self._blame(id, stage, error)
        if not lost:
            self.findings.faults.append(error.cause)

    def _find_lacking(self) -> None:
        stages = np.array(list(self._snapshot.catalogue.stages))
        lacks = ~np.array([self._snapshot.have(stage) for stage in stages], bool).T
        for video in np.flatnonzero(lacks.any(-1)).tolist():
            if (id := self._name(video)) is not None:
                self.findings.lacking[id] = stages[lacks[video]].tolist()
        self.findings.lacking = dict(sorted(self.findings.lacking.items()))

    def repair(self) -> None:
        # Failures first: killed after them, a second verify finds the rest again.
        folder, writer = self._folder, Writer(self._folder)
        for (id, stage), cause in self._failures.items():
            writer.fail(id, stage, cause)
        writer.commit()
        drop_rows(folder, self._bad_rows)
        for path in self._snapshot.damaged:
            folder.remove(path) if path.startswith(JOURNAL) else discard(folder, path)
        for stage in self._bad_tables:
            catalogue = Catalogue(folder)
            catalogue.publish(catalogue.stages[stage]._replace(tables={}))
        earlier = committed_so_far(folder, [FRAMES])
        list_from_frames(folder, *_unlisted(Snapshot(folder, quiet=True), earlier))
        Writer(folder).close()


def _unlisted(snapshot: Snapshot, earlier: set[str]) -> tuple[list[Part], Ints]:
    """Rows of `frames`, from the `earlier` files, whose video is not listed as having results."""
    parts, table = snapshot.videos_in_frames()
    is_earlier = np.array([file_of(part) in earlier for part in parts], bool)[table[PART]]
    listed = np.append(snapshot.videos.readable, False)[positions(snapshot.keys, table[KEY])]
    wanted = is_earlier & ~listed & ~snapshot.is_removed(table) & (table[DIGEST] != EMPTY)
    return parts, table[:, wanted]
