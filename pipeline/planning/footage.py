"""Telling what a corpus's entries are to a store: new, known, moved, changed or in conflict.

A video is its content and its segment. Sizes and times only save reading it again.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property

import numpy as np

from ...manifests.contents import content_of
from ...manifests.entry import Entry
from ...manifests.errors import ManifestError
from ...manifests.etags import FileStat, etags
from ...manifests.locations import map_files
from ...redaction import redact
from ...store.format.parts import FILES, VIDEOS, Part
from ...store.format.snapshot import Snapshot, keys_of, positions
from ...store.format.spec import Fingerprint, Source, place_of
from ...store.maintenance.summary import format_bytes

log = logging.getLogger(__name__)

NAMED = 5  # cases in a message
_WORTH_A_NOTICE = 1 << 30  # bytes to read


def source_of(entry: Entry) -> Source:
    return Source(*entry[1:])


def fingerprint(entry: Entry, stat: FileStat, content: int) -> Fingerprint:
    return Fingerprint(*stat, content, content_of(entry.boxes) if entry.boxes else 0)


def some(lines: Sequence[str]) -> str:
    """The first few lines, indented."""
    more = [f"and {len(lines) - NAMED:,} more"] * (len(lines) > NAMED)
    return "".join(f"\n  {line}" for line in [*lines[:NAMED], *more])


class Identities:
    """Entries held against a store's videos. Its tables go by an entry's place in `entries`.

    Raises if an id comes with other footage than the store has for it, or if that cannot be told.
    With `trusting`, a file that cannot be told from the stored one is taken for it.
    """

    def __init__(self, entries: Sequence[Entry], snapshot: Snapshot, trusting: bool) -> None:
        self.entries, self._snapshot, self._trusting = entries, snapshot, trusting
        self.videos = positions(snapshot.keys, keys_of([entry.id for entry in entries]))
        self.has_results = np.append(snapshot.videos.readable, False)[self.videos]
        self.absent: dict[int, str] = {}  # with the cause
        self.found: dict[int, Fingerprint] = {}  # of the files that had to be read
        self.moved: list[int] = []  # the same footage, with another path or time
        self.changed: list[int] = []  # other footage at its own path
        self.relisted: list[int] = []  # without results, and now with another source
        self._content = cache(content_of)
        self._stats = np.zeros((2, len(entries)), np.int64)
        for start in range(0, len(entries), 100_000):
            block = etags(entries[start : start + 100_000])
            self.absent |= {start + i: why for i, why in enumerate(block) if isinstance(why, str)}
            pairs = [(0, 0) if isinstance(etag, str) else etag for etag in block]
            self._stats[:, start : start + len(block)] = np.array(pairs).T
        self._places = np.fromiter((place_of(e[1:]) for e in entries), np.int64, len(entries))
        self._files = dict(zip(FILES, np.pad(snapshot.files(), ((0, 0), (0, 1))), strict=True))
        stored = {name: self._files[name][self.videos] for name in ("etag", "place", "content")}
        touched = self.has_results & (stored["etag"] != self._stats[0]) & (self._stats[0] > 0)
        doubtful = (self.videos >= 0) & (touched | (stored["place"] != self._places))
        self._settle(np.flatnonzero(doubtful).tolist())
        # Format 1 kept no hashes.
        unhashed = self.has_results & ~doubtful & (stored["content"] == 0) & (self._stats[0] > 0)
        self.unhashed: list[int] = np.flatnonzero(unhashed).tolist()

    def files(self, i: int) -> Fingerprint:
        """As far as they are known."""
        if i in self.found:
            return self.found[i]
        if self.has_results[i] and (stored := self._stored_files(self.videos[i])).content:
            return stored
        return Fingerprint(*self._stats[:, i].tolist())

    def footage(self, i: int) -> int | None:
        """None if only reading the file can tell."""
        if self.has_results[i] and i not in self._changed:
            return int(self._snapshot.footage[self.videos[i]])
        return self.found[i].footage(*self.entries[i][2:4]) if i in self.found else None

    @cached_property
    def _changed(self) -> set[int]:
        return set(self.changed)

    @cached_property
    def _ids(self) -> list[str]:
        return self._snapshot.gather(VIDEOS, Part.ids)

    @cached_property
    def _notes(self) -> list[list[object]]:
        return self._snapshot.gather(VIDEOS, lambda part: part.read_notes())

    def _stored_source(self, video: int) -> Source:
        return Source(*self._notes[video][:4])  # type: ignore[arg-type]

    def _stored_files(self, video: int) -> Fingerprint:
        return Fingerprint(*(int(self._files[name][video]) for name in Fingerprint._fields))

    def _read(self, chosen: Iterable[int]) -> None:
        chosen = [i for i in chosen if i not in self.absent and i not in self.found]
        if (
            size := sum({self.entries[i].path: self._stats[1, i] for i in chosen}.values())
        ) > _WORTH_A_NOTICE:
            log.warning("Reading %s of videos, to tell them from the store's.", format_bytes(size))

        def read(i: int) -> None:
            entry, stat = self.entries[i], FileStat(*self._stats[:, i].tolist())
            try:
                self.found[i] = fingerprint(entry, stat, self._content(entry.path))
            except ManifestError as error:
                self.absent[i] = str(error)

        map_files(read, chosen)

    def _settle(self, doubtful: list[int]) -> None:
        pairs = {
            i: (self._stored_source(self.videos[i]), source_of(self.entries[i])) for i in doubtful
        }
        self._read(i for i, pair in pairs.items() if self.has_results[i] and _same_segment(*pair))
        failed = {failure.id for failure in self._snapshot.failures()} if doubtful else set()
        others, untold = [], []
        for i, (old, new) in pairs.items():
            id = self.entries[i].id
            is_same = (
                self._compare(i, old, new)
                if self.has_results[i]
                else self._may_relist(i, old, new, id in failed)
            )
            if is_same is None:
                untold.append(f"{id!r}: {new}")
            elif not is_same:
                others.append(f"{id!r} is {old} in the store, and {new} now")
        if others:
            raise ManifestError(
                f"an id stands for one video, but these come with other footage:{some(others)}\n"
                "Give them ids of their own in a manifest, write to another store, or first "
                "`vidgraph remove` the stored ones."
            )
        if untold:
            raise ManifestError(
                "the store's format kept no hash of these files, and their times or sizes are not "
                f"those that it knows:{some(untold)}\nIf they were only copied or touched, pass "
                "--same-footage. If they were edited, first `vidgraph remove` them."
            )

    def _compare(self, i: int, old: Source, new: Source) -> bool | None:
        """Whether the entry may go under its id, which has results. None if nothing can tell."""
        if not _same_segment(old, new):
            return False
        if i in self.absent:
            return True
        before, now = self._stored_files(self.videos[i]), self.found[i]
        if not before.content:
            entry = Entry("", *old[:4])
            if not _same_file(old, new) and etags([entry])[0][0] == before.etag:
                with suppress(ManifestError):
                    before = fingerprint(entry, FileStat(*before[:2]), self._content(old.path))
        if not before.content:
            footage = now.footage(new.start, new.end)
            if not (self._trusting or before.etag in (now.etag, footage)):
                return None
            before = now
        if (before.content, before.boxes) == (now.content, now.boxes):
            self.moved.append(i)
        elif before.content == now.content or _same_file(old, new):
            self.changed.append(i)
        else:
            return False
        return True

    def _may_relist(self, i: int, old: Source, new: Source, failed: bool) -> bool:
        """An id without results may get another source, unless its first can be extracted."""
        if not (failed or isinstance(etags([Entry("", *old[:4])])[0], str)):
            if i in self.absent:
                return True
            with suppress(ManifestError):
                same = _same_file(old, new) or self._content(old.path) == self._content(new.path)
                if not (same and _same_segment(old, new)):
                    return False
        self.relisted.append(i)
        return True

    def twins(self, listed: np.ndarray) -> dict[int, str]:
        """For entries without results, an id under which the store has results of that footage.

        `listed` marks the store's videos that the corpus names. Copies within one corpus are looked
        for only when they arrive, so that resuming reads no file.
        """
        sizes, places = self._files["size"][:-1], self._files["place"][:-1]
        fresh = ~self.has_results & (self._stats[1] > 0)
        alike = np.isin(sizes, self._stats[1, fresh]) | np.isin(places, self._places[fresh])
        by_place: dict[tuple[int, int], int] = {}
        by_footage: dict[int | None, int] = {}
        unlisted: dict[tuple[int, float, float | None], bool] = {}  # by size and segment
        for video in np.flatnonzero(alike & self._snapshot.videos.readable).tolist():
            files, (_, start, end, *_) = self._stored_files(video), self._stored_source(video)
            by_place[int(places[video]), files.etag] = video
            by_footage[files.footage(start, end)] = video
            shape = files.size, start or 0, end
            unlisted[shape] = unlisted.get(shape, False) or not listed[video]
        found, unread = {}, []
        for i in np.flatnonzero(fresh).tolist() if by_place else ():
            (etag, size), entry = self._stats[:, i].tolist(), self.entries[i]
            shape = size, entry.start or 0, entry.end
            if (video := by_place.get((int(self._places[i]), etag), -1)) >= 0:
                found[i] = video
                if (files := self._stored_files(video)).content:
                    self.found[i] = files
            elif shape in unlisted and (unlisted[shape] or self.videos[i] < 0):
                unread.append(i)
        self._read([*found, *unread])
        found |= {i: by_footage[self.footage(i)] for i in unread if self.footage(i) in by_footage}
        return {i: self._ids[video] for i, video in found.items() if i in self.found}


def _same_segment(old: Source, new: Source) -> bool:
    return (old.start or 0, old.end) == (new.start or 0, new.end)


def _same_file(old: Source, new: Source) -> bool:
    return old.path == redact(new.path) or os.path.realpath(old.path) == os.path.realpath(new.path)
