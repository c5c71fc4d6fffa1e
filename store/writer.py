"""Adding videos to a store. Any number of writers may do so at once, with no locks."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import StoreError
from .format.catalogue import (
    FAILURES,
    FAILURES_EDITION,
    Catalogue,
    Declared,
    check_target,
    declare,
    split_name,
)
from .format.encoding import METADATA, as_bytes, checksum, group, hash64, storable
from .format.files import Url, folder_at
from .format.parts import RETRACTED, Clock, Column, write_part
from .format.snapshot import basis_of
from .format.spec import FRAMES, Source, StageSpec
from .reader import Record, Store

__all__ = ["Writer", "check_target", "declare"]


class _Row(NamedTuple):
    id: str
    head: tuple[int, ...]
    arrays: dict[str, NDArray[Any]]  # by short name
    checksums: dict[str, int]
    note: Any


class Writer:
    """Holds videos in memory until `commit`. The stages must have been declared.

    `specs` are those that the caller computes with; they are refused if the store has others.
    """

    def __init__(self, url: Url, specs: Sequence[StageSpec] = ()) -> None:
        self._folder = folder_at(url)
        self._catalogue = Catalogue(self._folder)
        for spec in specs:
            found = self._catalogue.stages.get(spec.name)
            if not found or Declared(spec, found.inputs, {}).edition != found.edition:
                raise self._replaced(spec.name)
        self._clock = Clock(self._folder, [*self._catalogue.groups, FAILURES])
        self._run = self._clock.tick()
        self._pending: dict[str, list[_Row]] = defaultdict(list)
        self._pending_digests: dict[tuple[str, str], int] = {}
        self._store: Store | None = None
        self._outdated: set[str] = set()  # ids committed since `_store` was opened
        self.pending_bytes = 0

    def _replaced(self, stage: str) -> StoreError:
        return StoreError(
            f"stage {stage} of {self._folder.url} was replaced by another run with other settings"
        )

    def add(
        self,
        id: str,
        stamp: int,
        source: Source | None,
        arrays: Mapping[str, NDArray[Any]],
        stored: Record | None = None,
    ) -> None:
        """Add whole stages of a video, by full array name. The arrays must not change afterwards.

        `source` comes with the `frames` stage. `stored` is the record from which any other inputs
        were read; without it they are taken to be those that the store has now.
        """
        stages: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
        for name, value in sorted(arrays.items()):
            stage, short = split_name(name)
            if stage not in self._catalogue.stages or self._catalogue.stages[stage].tables:
                raise StoreError(f"{self._folder.url} has no stage of videos to hold {name}")
            stages[stage][short] = storable(name, value)
        if FRAMES in stages and source is None:
            raise StoreError(f"the frames of {id!r} came without their source")
        key, time = hash64(id), self._clock.tick()
        rows: dict[str, _Row] = {}
        digests: dict[str, int] = {}
        for stage in (name for name in self._catalogue.stages if name in stages):
            inputs = [
                np.array([digests.get(name) or self._digest_of(id, stamp, name, stored)])
                for name in self._catalogue.row_inputs(stage)
            ]
            basis = 0 if stage == FRAMES else int(basis_of(np.array([stamp]), inputs)[0])
            sums = {name: checksum(as_bytes(array)) for name, array in stages[stage].items()}
            content = [(n, a.dtype.str, a.shape, sums[n]) for n, a in stages[stage].items()]
            # By content, so that making a stage again with the same result keeps its dependents.
            digests[stage] = hash64(repr((key, int(stamp), basis, content))) or 1
            head = (key, stamp, self._run, time, FRAMES in stages, basis, digests[stage])
            note = _note(source) if source and stage == FRAMES else None
            rows[stage] = _Row(id, head, stages[stage], sums, note)
        for stage, row in rows.items():
            self._pending[stage].append(row)
            self._pending_digests[id, stage] = digests[stage]
            self.pending_bytes += sum(array.nbytes for array in row.arrays.values())

    def _digest_of(self, id: str, stamp: int, stage: str, stored: Record | None) -> int:
        """The digest of an input that did not come with the arrays computed from it."""
        if stored is None:
            if (id, stage) in self._pending_digests:
                return self._pending_digests[id, stage]
            store = None if id in self._outdated else self._store
            if not (store and id in store and store[id].stamp == stamp and store[id].digest(stage)):
                store = self._store = Store(self._folder.url)
                self._outdated.clear()
            stored = store.get(id)
        if stored is None or stored.digest(stage) == RETRACTED:
            raise StoreError(f"{self._folder.url} lacks stage {stage} of {id!r} to build on")
        return stored.digest(stage)

    def fail(self, id: str, path: str, cause: str) -> None:
        """List a video as failed, until a stage of it is added later."""
        self._report(id, 1, [path, cause])

    def clear(self, id: str) -> None:
        """Take a video off the list of failures although there is nothing to add for it."""
        self._report(id, RETRACTED, ["", ""])

    def _report(self, id: str, digest: int, note: list[str]) -> None:
        time = self._clock.tick()
        self._pending[FAILURES].append(
            _Row(id, (hash64(id), 0, time, time, 0, 0, digest), {}, {}, note)
        )

    def commit(self) -> None:
        """Make what was added durable and visible. If it raises, it may be called again."""
        if not self._pending:
            return
        editions, now = self._catalogue.editions, Catalogue(self._folder).editions
        for stage in self._pending.keys() - {FAILURES}:
            if now.get(stage) != editions[stage]:
                raise self._replaced(stage)
        if FAILURES in self._pending:
            self._folder.publish(f"{FAILURES}/{METADATA}", [group({})])
        # A video shows once `frames` is there, so that goes last, and a kill shows none in part.
        for stage in [*(name for name in editions if name != FRAMES), FRAMES, FAILURES]:
            alike = defaultdict(list)
            for row in self._pending.get(stage, []):
                alike[tuple((n, a.dtype, a.shape[1:]) for n, a in row.arrays.items())].append(row)
            for rows in alike.values():
                self._write(
                    self._clock.name_part(stage, editions.get(stage, FAILURES_EDITION)), rows
                )
            self._pending.pop(stage, None)
        if self._store is not None:
            self._outdated.update(id for id, _ in self._pending_digests)
        self._pending_digests.clear()
        self.pending_bytes = 0

    def _write(self, path: str, rows: list[_Row]) -> None:
        columns = {
            name: Column(
                first.dtype.name,
                first.shape[1:],
                [len(row.arrays[name]) for row in rows],
                [row.checksums[name] for row in rows],
                [as_bytes(row.arrays[name]) for row in rows],
            )
            for name, first in rows[0].arrays.items()
        }
        head = np.array([row.head for row in rows], np.int64).T
        notes = [row.note for row in rows] if rows[0].note else None
        write_part(self._folder, path, [row.id for row in rows], head, columns, notes)


def _note(source: Source) -> list[Any]:
    """A source as JSON; its numbers may be NumPy's."""
    return [value.item() if isinstance(value, np.generic) else value for value in source]
