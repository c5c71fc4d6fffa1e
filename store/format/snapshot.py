"""Which of the committed rows count: one version of each video, every stage from that version."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError
from .catalogue import FAILURES, FAILURES_EDITION, Catalogue
from .encoding import hash64
from .files import Folder
from .parts import (
    BASIS,
    DIGEST,
    HEAD,
    KEY,
    RETRACTED,
    RUN,
    STAMP,
    TIME,
    WITH_FRAMES,
    Ints,
    Part,
    list_parts,
)
from .spec import FRAMES

PART, ROW = len(HEAD), len(HEAD) + 1  # two more columns that say where a row lies
_MIX = 0x5851F42D4C957F2D


def basis_of(stamps: Ints, digests: Iterable[Ints]) -> Ints:
    """What rows were computed from: a hash of the source's stamp and of each input's digest."""
    for digest in digests:
        stamps = stamps * _MIX + digest  # wraps round
    return stamps


def newest(table: Ints, unfinished: Callable[[Ints], NDArray[np.bool_]] | None = None) -> Ints:
    """The winning row for each key and basis, sorted by key. Rows are columns of `table`.

    A row of an `unfinished` commit loses. Then the later run wins, so a stale writer cannot undo
    what a newer one did; then the later time; then the later part, a merged copy or a retraction.
    """
    order = np.argsort(table[KEY])
    keys = table[KEY, order]
    same = keys[1:] == keys[:-1]
    if same.any():
        shared = np.r_[same, False] | np.r_[False, same]
        rivals = table[:, order[shared]]
        finished = ~unfinished(rivals) if unfinished else np.ones(rivals.shape[1], bool)
        ranks = np.lexsort([*rivals[[PART, TIME, RUN]], finished, *rivals[[BASIS, KEY]]])
        order[shared] = order[shared][ranks]
        bases = table[BASIS, order]
        order = order[np.r_[~same | (bases[1:] != bases[:-1]), True]]
    return table.take(order, axis=1)


def positions(sorted_keys: Ints, keys: Ints) -> Ints:
    """The place of each of `keys` in `sorted_keys`, or -1."""
    if not len(sorted_keys):
        return np.full(len(keys), -1)
    places = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == keys, places, -1)


class Chosen(NamedTuple):
    """The row of one stage that counts for each video of a snapshot."""

    parts: list[Part]
    part: NDArray[np.int32]  # -1 where there is none
    row: NDArray[np.int32]
    run: Ints
    time: Ints
    digest: Ints

    @property
    def readable(self) -> NDArray[np.bool_]:
        return np.asarray(self.digest != RETRACTED)


class Snapshot:
    """The videos that a store had at one moment, numbered in the order of their keys.

    Other stages are listed when first asked for; their rows are matched by basis, so they fit the
    videos whenever that is. Damaged parts are left out, with a warning unless `quiet`.
    """

    def __init__(self, folder: Folder, quiet: bool = False) -> None:
        self.folder = folder
        self.catalogue = Catalogue(folder)
        self.damaged: dict[str, DamageError] = {}  # the parts met so far, by path
        self.unmarked: set[str] = set()
        self._quiet = quiet
        self._last_key: int | None = None
        self._warn(self.catalogue.damaged.values())
        parts, table = self.candidates(FRAMES)
        self.keys: Ints = table[KEY].copy()
        self.stamps: Ints = table[STAMP].copy()
        self._chosen = {FRAMES: _choose(parts, table, np.arange(len(self.keys)), len(self.keys))}

    def sample(self, count: int) -> Snapshot:
        """The first videos only. Keys are hashes, so that is a random sample."""
        if count >= len(self.keys):
            return self
        sample = copy(self)
        sample.keys, sample.stamps = self.keys[:count], self.stamps[:count]
        sample._last_key = int(sample.keys[-1])
        whole = self._chosen[FRAMES]
        columns: list[Any] = [column[:count] for column in whole[1:]]
        sample._chosen = {FRAMES: Chosen(whole.parts, *columns)}
        return sample

    def _warn(self, errors: Iterable[DamageError]) -> None:
        for error in [] if self._quiet else errors:
            warnings.warn(f"Videos may be left out: {error}", stacklevel=2)

    def candidates(self, stage: str) -> tuple[list[Part], Ints]:
        """A stage's parts, and its `newest` rows whether or not they count: HEAD, PART, ROW."""
        edition = FAILURES_EDITION if stage == FAILURES else self.catalogue.editions.get(stage)
        table = np.empty((ROW + 1, 0), np.int64)
        if edition is None:
            return [], table
        parts, heads, damaged, unmarked = list_parts(self.folder, stage, edition, self._last_key)
        self._warn(damaged.values())
        self.damaged |= damaged
        self.unmarked.update(unmarked)
        if parts:
            table = np.empty((ROW + 1, sum(head.shape[1] for head, _ in heads)), np.int64)
            np.concatenate([head for head, _ in heads], axis=1, out=table[:PART])
            table[PART] = np.repeat(np.arange(len(parts)), [len(rows) for _, rows in heads])
            table[ROW] = np.concatenate([rows for _, rows in heads])
        return parts, newest(table, None if stage in (FRAMES, FAILURES) else self._unfinished)

    def _unfinished(self, table: Ints) -> NDArray[np.bool_]:
        """Rows that were added together with other frames than those that count."""
        times = np.append(self.chosen(FRAMES).time, 0)[positions(self.keys, table[KEY])]
        return np.asarray((table[WITH_FRAMES] != 0) & (table[TIME] != times))

    def find(self, id: str) -> int:
        """A video's number, or -1."""
        key = hash64(id)
        video = int(self.keys.searchsorted(key))
        found = video < len(self.keys) and self.keys[video] == key
        return video if found and self.chosen(FRAMES).digest[video] != RETRACTED else -1

    def videos_of(self, stage: str, table: Ints) -> Ints:
        """The video for which each of a stage's candidates counts, or -1."""
        videos = positions(self.keys, table[KEY])
        if stage == FRAMES or not len(self.keys):
            return videos
        inputs = [self.chosen(name) for name in self.catalogue.row_inputs(stage)]
        whole = np.all([c.readable for c in [self.chosen(FRAMES), *inputs]], axis=0)
        basis = basis_of(self.stamps, [chosen.digest for chosen in inputs])
        return np.where(whole[videos] & (basis[videos] == table[BASIS]), videos, -1)

    def chosen(self, stage: str) -> Chosen:
        if stage not in self._chosen:
            parts, table = self.candidates(stage)
            videos = self.videos_of(stage, table) if parts else np.empty(0, np.int64)
            self._chosen[stage] = _choose(parts, table, videos, len(self.keys))
        return self._chosen[stage]

    def gather(self, stage: str, values: Callable[[Part], Sequence[Any]]) -> list[Any]:
        """For each video, its row's entry in `values(part)`; None if the stage is not readable."""
        chosen = self.chosen(stage)
        readable = chosen.readable
        used = np.unique(chosen.part[readable])
        flat: list[Any] = [None]
        starts = np.zeros(len(chosen.parts) + 1, np.int64)
        lists = self.folder.map(values, [chosen.parts[number] for number in used])
        for number, items in zip(used, lists, strict=True):
            starts[number] = len(flat)
            flat += items
        places = np.where(readable, starts[chosen.part] + chosen.row, 0)
        return list(np.fromiter(flat, object, len(flat))[places].tolist())

    def standing_failures(self) -> tuple[list[Part], Ints]:
        """The parts of failures, and the rows that no later success has cleared."""
        parts, table = self.candidates(FAILURES)
        if not parts:
            return parts, table
        videos = positions(self.keys, table[KEY])
        standing = np.ones(len(videos), bool)
        for stage in self.catalogue.stages:
            if (open_cases := standing & (videos >= 0)).any():
                chosen, places = self.chosen(stage), videos[open_cases]
                later = chosen.time[places] > table[TIME, open_cases]
                standing[open_cases] = ~(later & chosen.readable[places])
        return parts, table[:, standing]

    def failures(self) -> dict[str, str]:
        parts, table = self.standing_failures()
        table = table[:, table[DIGEST] != RETRACTED]
        used = np.unique(table[PART]).tolist()
        loaded = self.folder.map(lambda number: (parts[number].ids(), parts[number].notes), used)
        texts = dict(zip(used, loaded, strict=True))
        rows = table[[PART, ROW]].T.tolist()
        return dict(sorted((texts[part][0][row], texts[part][1][row][1]) for part, row in rows))


def _choose(parts: list[Part], table: Ints, videos: Ints, count: int) -> Chosen:
    def spread(column: int, absent: int, dtype: type) -> NDArray[Any]:
        out: NDArray[Any] = np.full(count + 1, absent, dtype)
        out[videos] = table[column]  # rows that count for no video land on the spare last place
        return out[:count]

    return Chosen(
        parts,
        spread(PART, -1, np.int32),
        spread(ROW, 0, np.int32),
        spread(RUN, 0, np.int64),
        spread(TIME, 0, np.int64),
        spread(DIGEST, RETRACTED, np.int64),
    )
