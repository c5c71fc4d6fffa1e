"""`vidgraph verify`: find damage, and withdraw what it touches so that a rerun repairs it."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ..errors import DamageError, StoreError
from ..format.catalogue import FAILURES
from ..format.encoding import METADATA, Layout, check_frame
from ..format.files import Folder, Url, folder_at
from ..format.parts import DIGEST, INDEX, NOTES, RETRACTED, Clock, Ints, Part, discard, write_part
from ..format.snapshot import Snapshot
from ..format.spec import FRAMES
from ..format.streaming import rows_by_part, scan
from ..writer import Writer

DAMAGED = "damaged: "  # how the cause of such a failure starts


@dataclass
class Findings:
    videos: int = 0  # how many the store had
    damaged: dict[str, str] = field(default_factory=dict)  # id: cause, until it is extracted again
    faults: list[str] = field(default_factory=list)  # whatever cannot be put down to a video

    @property
    def sound(self) -> bool:
        return not self.damaged and not self.faults


def verify(url: Url) -> Findings:
    """Check every byte that a reader could be given. A sound store is not written to.

    Damaged stages of a video, and so those computed from them, are retracted, and the video is
    listed as failed. Extracting or importing again then makes just those.
    """
    folder, findings = folder_at(url), Findings()
    passed: set[str] = set()
    while True:
        audit = _Audit(Snapshot(folder, quiet=True), findings)
        findings.videos = findings.videos or int(audit.snapshot.chosen(FRAMES).readable.sum())
        with suppress(FileNotFoundError):  # compaction has moved a part: go on with the new ones
            audit.check(passed)
            break
    try:
        audit.withdraw()
    except StoreError as error:
        findings.faults.append(
            f"the damage is not withdrawn, so a rerun will not repair it: {error}"
        )
    findings.damaged = dict(sorted(findings.damaged.items()))
    findings.faults = list(dict.fromkeys(findings.faults))
    return findings


def _damaged_rows(part: Part, rows: Ints) -> dict[int, DamageError]:
    found: dict[int, DamageError] = {}
    try:
        part.ids()
        if NOTES in part.documents:
            part.attributes(NOTES)
        check_frame(part.folder, f"{part.path}/{INDEX}", part.index_layout, part.documents[INDEX])
        for name, layout in part.arrays.items():
            check_frame(part.folder, f"{part.path}/{name}", layout)
            for _ in scan(part, name, rows, found.__setitem__):
                pass
    except DamageError as error:
        part.confirm()
        return dict.fromkeys(rows.tolist(), error)
    return found


def _listed_ids(folder: Folder, path: str) -> list[str]:
    """The ids of a part that cannot be opened, as far as they can be made out."""
    with suppress(FileNotFoundError, ValueError, KeyError, TypeError):
        ids = json.loads(folder.read(f"{path}/{INDEX}/{METADATA}"))["attributes"]["ids"]
        return [str(id) for id in ids]
    return []


class _Audit:
    """One pass over a snapshot: first what is wrong, then what to do about it."""

    def __init__(self, snapshot: Snapshot, findings: Findings) -> None:
        self.snapshot, self._findings = snapshot, findings
        self._folder = snapshot.folder
        self._ids = cache(Part.ids)
        self._retractions: list[tuple[str, list[str], Ints]] = []  # stage, ids, head
        self._failures: dict[str, str] = {}
        self._bad_parts: list[str] = []
        self._bad_tables: list[str] = []

    def check(self, passed: set[str]) -> None:
        """`passed` holds the parts already found sound, and gains those found so now."""
        self._check_failures()
        for stage in self.snapshot.catalogue.stages:
            self._check_tables(stage)
            self._check_rows(stage, passed)
        for stage, error in self.snapshot.catalogue.damaged.items():
            self._findings.faults.append(
                f"{error.cause}: stage {stage} and those computed from it are hidden until "
                "you extract again with the same settings"
            )
        for path, error in self.snapshot.damaged.items():
            self._check_unopened(path, error)

    def _check_failures(self) -> None:
        for part in self.snapshot.candidates(FAILURES)[0]:
            if found := _damaged_rows(part, np.arange(1)):
                self.snapshot.damaged[part.path] = found[0]
        with suppress(DamageError):  # found just above
            for id, cause in self.snapshot.failures().items():
                if cause.startswith(DAMAGED):
                    self._findings.damaged[id] = cause

    def _check_tables(self, stage: str) -> None:
        for name, record in self.snapshot.catalogue.stages[stage].tables.items():
            try:
                self.snapshot.catalogue.table(stage, name)
                check_frame(self._folder, f"{stage}/{name}", Layout.parse(record))
            except DamageError as error:
                self._findings.faults.append(f"{error.cause}: extract again to restore it")
                self._bad_tables.append(stage)

    def _check_rows(self, stage: str, passed: set[str]) -> None:
        chosen = self.snapshot.chosen(stage)
        live = np.flatnonzero(chosen.readable)
        for number, places in rows_by_part(chosen.part[live], chosen.row[live]):
            part, videos = chosen.parts[number], live[places]
            rows = chosen.row[videos].astype(np.int64)
            found = {} if part.path in passed else _damaged_rows(part, rows)
            if not found:
                passed.add(part.path)
                continue
            video_of = dict(zip(rows.tolist(), videos.tolist(), strict=True))
            ids = [self._name(video_of[row]) for row in found]
            for id, error in zip(ids, found.values(), strict=True):
                if id is None:
                    self._findings.faults.append(f"{error.cause}: its videos cannot be named")
                else:
                    self._findings.damaged[id] = self._failures[id] = DAMAGED + error.cause
            head = part.head()[:, list(found)]
            head[DIGEST] = RETRACTED
            self._retractions.append((stage, [id or "" for id in ids], head))

    def _name(self, video: int) -> str | None:
        """A video's id, from any part that can still say."""
        for stage in self.snapshot.catalogue.stages:
            chosen = self.snapshot.chosen(stage)
            with suppress(DamageError):
                if chosen.digest[video] != RETRACTED:
                    return self._ids(chosen.parts[chosen.part[video]])[chosen.row[video]]
        return None

    def _check_unopened(self, path: str, error: DamageError) -> None:
        stage = path.partition("/")[0]
        ids = [] if stage == FAILURES else _listed_ids(self._folder, path)
        self._bad_parts.append(path)
        if not ids:
            self._findings.faults.append(f"{error.cause}: extract again to restore what it held")
        readable = self.snapshot.chosen(stage).readable if ids else np.empty(0, bool)
        for id in ids:
            self._findings.damaged[id] = DAMAGED + error.cause
            if (video := self.snapshot.find(id)) < 0 or not readable[video]:
                self._failures[id] = DAMAGED + error.cause

    def withdraw(self) -> None:
        # Failures first: killed after them, a second verify finds the rest again.
        if self._failures:
            writer = Writer(self._folder.url)
            for id, cause in self._failures.items():
                writer.fail(id, "", cause)
            writer.commit()
        catalogue = self.snapshot.catalogue
        if self._retractions:
            clock = Clock(self._folder, catalogue.groups)
            for stage, ids, head in self._retractions:
                write_part(
                    self._folder, clock.name_part(stage, catalogue.editions[stage]), ids, head
                )
        for path in self._bad_parts:
            discard(self._folder, path)
        for stage in self._bad_tables:
            self._folder.remove(f"{stage}/{METADATA}")
