"""Adding to a store. Any number of writers may do so at once, with no locks."""

from __future__ import annotations

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..redaction import redact
from .errors import OvertakenError, StoreError
from .format.catalogue import Catalogue, split_name
from .format.encoding import checksum, dtype_name, encode, hash64, storable
from .format.files import Bytes, Folder, Url, folder_at
from .format.journal import COMMIT_NAME, commit_files, read_commits, write_commit
from .format.listing import Clock
from .format.merging import PART_ROWS, fold, sort_lineages
from .format.outages import riding_out
from .format.parts import EMPTY, FAILURES, OWN_LINEAGE, VIDEOS, Column, Draft
from .format.snapshot import REMOVAL, failure_provenance, provenance_of
from .format.spec import FRAMES, Fingerprint, Source, StageSpec, place_of
from .format.upgrading import prepare
from .reader import Record

log = logging.getLogger(__name__)

FOLD_COMMITS, FOLD_BYTES = 64, 4 << 30  # what a writer gathers in the journal before it folds
_folds: dict[str, Future[object]] = {}  # by job: the one that this process has under way

Axes = Mapping[str, tuple[str, ...]]  # by full array name: the names of its first axes


class Proposal(NamedTuple):
    """The stages that a run computes with."""

    specs: Sequence[StageSpec]
    replaces: Mapping[str, StageSpec] = {}  # the store's own, when the run was planned
    tables: Mapping[str, NDArray[Any]] = {}  # by full name, for the `shared` stages that lack them


def adopt(url: Url | Folder, proposal: Proposal) -> None:
    """Make the store if need be, and the proposal part of its recipe. No result is deleted.

    Many processes may do so at once. It is refused if another run has changed these stages.
    """
    folder = folder_at(url)
    Catalogue(folder, may_be_new=True).with_specs(proposal.specs)  # refuse before writing
    prepare(folder)
    catalogue = Catalogue(folder)
    for spec in proposal.specs:
        if catalogue.specs.get(spec.name, spec) not in (spec, proposal.replaces.get(spec.name)):
            raise _overtaken(folder, spec.name)
    for name, lineage in catalogue.with_specs(proposal.specs).stages.items():
        split = {split_name(full): table for full, table in proposal.tables.items()}
        tables = {short: table for (stage, short), table in split.items() if stage == name}
        latest = catalogue.history[name][0] if name in catalogue.history else None
        if not latest or latest.record() != lineage.record() or (tables and not latest.tables):
            catalogue.publish(lineage, tables)


def _overtaken(folder: Folder, stage: str) -> StoreError:
    return OvertakenError(f"stage {stage} of {folder.url} was given other settings by another run")


def settle(
    url: Url | Folder, job: str, began: int = 0, takes: Callable[[str], bool] = bool
) -> None:
    """End a job: fold its commits into parts, and put each lineage's parts in their place.

    Commits of other jobs are folded too, if they are older than `began` and `takes` their job.
    """
    folder = folder_at(url)

    def is_ours(file: str) -> bool:
        time, owner = COMMIT_NAME.findall(file)[0]
        return bool(owner == job or (int(time) <= began and takes(owner)))

    with riding_out(folder.address):
        _await_fold(job)
        _fold_files(folder, list(filter(is_ours, commit_files(folder))))
        sort_lineages(folder)
    folder.abort_uploads()


def _fold_files(folder: Folder, files: list[str]) -> None:
    """One request brings all the small arrays of a commit. At most 256 MiB of them are held."""
    for start in range(0, len(files), 256):
        fold(folder, read_commits(folder, files[start : start + 256], keep=1 << 20)[0])


def _await_fold(job: str) -> None:
    try:
        if under_way := _folds.pop(job, None):
            under_way.result()
    except StoreError as error:  # nothing is lost, and `settle` tries again
        log.warning("Some commits stay in the journal for now: %s", error)


def new_job() -> str:
    return os.urandom(8).hex()


class _Array(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    axes: tuple[str, ...]
    data: Bytes
    checksum: int


class _Row(NamedTuple):
    id: str
    head: tuple[int, ...]
    arrays: Mapping[str, _Array] = {}  # by short name
    note: Any = None
    files: tuple[int, ...] = ()


class Writer:
    """Holds rows in memory until `commit`, which makes them all visible at once.

    With a `proposal`, it writes those stages, and the store adopts them with their first result.
    Writers of one `job` leave their commits for `settle`; call `close` otherwise.
    """

    def __init__(
        self, url: Url | Folder, proposal: Proposal | None = None, job: str | None = None
    ) -> None:
        self._folder, self._proposal, self.job = folder_at(url), proposal, job or new_job()
        self._catalogue = Catalogue(self._folder).with_specs(proposal.specs if proposal else ())
        prepare(self._folder)
        self._clock = Clock(self._folder, [*self._catalogue.stages, VIDEOS, FAILURES])
        self._seen = self._clock.latest
        self.run = self._clock.tick()
        self._pending: dict[str, list[_Row]] = defaultdict(list)
        self._unfolded: dict[str, int] = {}  # our files of the journal, with their sizes
        self.pending_bytes = 0

    def enlist(self, videos: Sequence[tuple[str, Source]]) -> None:
        """Commit ids and sources to the list of videos, ahead of any result.

        The tasks of a job array all do this, and write the very same files.
        """
        self._seen = time = self._seen + 1
        for start in range(0, len(videos), PART_ROWS):
            rows = [
                _video_row(id, (hash64(id), 0, time, time, 0, EMPTY), source, Fingerprint())
                for id, source in videos[start : start + PART_ROWS]
            ]
            write_commit(self._folder, time, None, [(VIDEOS, OWN_LINEAGE, _draft(rows))])

    def locate(self, id: str, footage: int, source: Source, fingerprint: Fingerprint) -> None:
        """Say which footage an id stands for, and where its files are. Rows count only with it."""
        head = hash64(id), footage, self.run, self._clock.tick(), 0, 1
        self._pending[VIDEOS].append(_video_row(id, head, source, fingerprint))

    def remove(self, id: str) -> None:
        """Void every row of a video from runs that began before this one."""
        head = hash64(id), 0, self.run, self._clock.tick(), REMOVAL, EMPTY
        self._pending[VIDEOS].append(_video_row("", head, Source(""), Fingerprint()))

    def add(
        self,
        id: str,
        footage: int,
        arrays: Mapping[str, Any],
        axes: Axes | None = None,
        source: Source | None = None,
        stored: Record | None = None,
    ) -> None:
        """Add whole stages of a video, by full array name. The arrays must not change afterwards.

        `source` comes with the `frames` stage. `stored` is the record from which any other inputs
        were read.
        """
        stages: dict[str, dict[str, _Array]] = defaultdict(dict)
        for name, value in sorted(arrays.items()):
            stage, short = split_name(name)
            if stage not in self._catalogue.stages or self._catalogue.stages[stage].spec.shared:
                raise StoreError(f"{self._folder.url} has no stage of videos to hold {name}")
            data = encode(array := storable(name, value))
            named = (axes or {}).get(name, ())
            stages[stage][short] = _Array(
                dtype_name(array), array.shape, named, data, checksum(data)
            )
        if FRAMES in stages and source is None:
            raise StoreError(f"the frames of {id!r} came without their source")
        key, time = hash64(id), self._clock.tick()
        rows: dict[str, _Row] = {}
        digests: dict[str, int] = {}
        for stage in (name for name in self._catalogue.stages if name in stages):
            inputs = self._catalogue.row_inputs(stage)
            for name in sorted(set(inputs) - digests.keys()):
                if stored is None or stored.digest(name) == EMPTY:
                    raise StoreError(f"{self._folder.url} lacks stage {name} of {id!r} to build on")
                digests[name] = stored.digest(name)
            provenance = int(
                provenance_of(np.array([footage]), [np.array([digests[n]]) for n in inputs])[0]
            )
            content = [(name, a.dtype, a.shape, a.checksum) for name, a in stages[stage].items()]
            # By content, so that making a stage again with the same result keeps its dependents.
            digests[stage] = hash64(repr((key, provenance, content))) or 1
            head = key, footage, self.run, time, provenance, digests[stage]
            note = _note(source) if source and stage == FRAMES else None
            rows[stage] = _Row(id, head, stages[stage], note)
        for stage, row in rows.items():
            self._pending[stage].append(row)
            self.pending_bytes += sum(len(array.data) for array in row.arrays.values())

    def fail(self, id: str, stage: str, cause: str) -> None:
        """List a stage of a video as failed, until it is added later."""
        self._report(id, stage, 1, redact(cause))

    def clear(self, id: str, stage: str | None) -> None:
        """Take a failure off the list although there is nothing to add."""
        self._report(id, stage, EMPTY, "")

    def _report(self, id: str, stage: str | None, digest: int, cause: str) -> None:
        provenance = failure_provenance(self._catalogue.stages[stage].name) if stage else 0
        time = self._clock.tick()
        head = hash64(id), 0, time, time, provenance, digest
        self._pending[FAILURES].append(_Row(id, head, note=[stage, cause]))

    def commit(self) -> None:
        """Make what was added durable and visible. If it raises, it may be called again."""
        if not self._pending:
            return
        lineages = {name: lineage.name for name, lineage in self._catalogue.stages.items()}
        ours = {stage: lineages[stage] for stage in self._pending if stage in lineages}
        overtaken = self._unlike_the_store(ours) if ours else []
        if overtaken and self._proposal:
            # Before the rows, or a compaction would take them for those of a replaced lineage.
            with suppress(OvertakenError):
                adopt(self._folder, self._proposal)
            overtaken = self._unlike_the_store(ours)
        drafts = [
            (stage, lineages.get(stage, OWN_LINEAGE), _draft(alike))
            for stage, rows in self._pending.items()
            for alike in _by_layout(rows)
        ]
        file, size = write_commit(self._folder, self._clock.tick(), self.job, drafts)
        self._pending.clear()
        self._unfolded[file], self.pending_bytes = size, 0
        if overtaken:
            raise _overtaken(self._folder, overtaken[0])
        if len(self._unfolded) >= FOLD_COMMITS or sum(self._unfolded.values()) >= FOLD_BYTES:
            # Copying gigabytes here would leave the caller's device idle.
            _await_fold(self.job)
            thread = ThreadPoolExecutor(1, "fold")
            _folds[self.job] = thread.submit(_fold_files, self._folder, list(self._unfolded))
            thread.shutdown(wait=False)
            self._unfolded.clear()

    def _unlike_the_store(self, lineages: Mapping[str, str]) -> list[str]:
        now = Catalogue(self._folder)
        if self._proposal and all(now.specs.get(s.name) == s for s in self._proposal.specs):
            self._proposal = None  # adopted: if the store goes back, that is another run's doing
        theirs = {stage: lineage.name for stage, lineage in now.stages.items()}
        return [stage for stage, name in lineages.items() if theirs.get(stage) != name]

    def fold(self) -> None:
        """Turn this writer's commits so far into parts."""
        _await_fold(self.job)
        _fold_files(self._folder, list(self._unfolded))
        self._unfolded.clear()

    def close(self) -> None:
        """Commit, and fold all that was committed until this writer began, and by it since."""
        self.commit()
        settle(self._folder, self.job, self.run)


def _note(source: Source) -> list[Any]:
    """A source as JSON; its numbers may be NumPy's."""
    return [each.item() if isinstance(each, np.generic) else each for each in source.redacted()]


def _video_row(id: str, head: tuple[int, ...], source: Source, fingerprint: Fingerprint) -> _Row:
    return _Row(id, head, {}, _note(source)[:4], (*fingerprint, place_of(source)))


def _by_layout(rows: list[_Row]) -> Iterable[list[_Row]]:
    alike = defaultdict(list)
    for row in rows:
        alike[*((name, a.dtype, a.shape[1:], a.axes) for name, a in row.arrays.items())].append(row)
    return alike.values()


def _draft(rows: list[_Row]) -> Draft:
    def column(name: str) -> Column:
        arrays = [row.arrays[name] for row in rows]
        lengths, sizes = [a.shape[0] for a in arrays], [len(a.data) for a in arrays]
        dtype, shape, axes = arrays[0][:3]
        checksums, data = [a.checksum for a in arrays], [a.data for a in arrays]
        return Column(dtype, shape[1:], axes, lengths, sizes, checksums, data)

    return Draft(
        [row.id for row in rows],
        np.array([row.head for row in rows], np.int64).T,
        {name: column(name) for name in rows[0].arrays},
        [row.note for row in rows] if rows[0].note else None,
        np.array([row.files for row in rows], np.int64).T if rows[0].files else None,
    )
