"""The one worker that every runner drives: decode, run the stages, commit."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from ...store.format.files import folder_at
from ...store.format.snapshot import Snapshot
from ...store.format.spec import StageSpec
from ...store.reader import Record, Store
from ...store.writer import Proposal, Writer
from ..errors import about, cause_of
from ..planning.plan import Task
from ..planning.recipe import Stages
from ..runtime import Runtime
from ..stage import AudioStage, PixelStage
from ..stages.frames import FramesSettings
from .decoder_pool import DecoderPool
from .decoder_process import Ended, Frame, Message, Opened, Sound
from .finishing import finish
from .resuming import Resumer
from .work import Work

if TYPE_CHECKING:
    from .batching import Batcher

COMMIT_BYTES = 128 << 20
TURN_SECONDS = 0.5


class Job(NamedTuple):
    """All that a worker needs to know, apart from its tasks."""

    store: str
    name: str  # marks its commits in the journal
    stages: Stages  # those that have work
    frames: FramesSettings
    optimize: bool
    proposal: Proposal
    deadline: float  # seconds that a decoder may go without progress
    commit_every: float  # seconds that a finished video may wait for its commit

    @property
    def specs(self) -> dict[str, StageSpec]:
        return {**self.proposal.replaces, **{spec.name: spec for spec in self.proposal.specs}}

    @property
    def networks(self) -> list[PixelStage | AudioStage]:
        return [s for s in self.stages.values() if isinstance(s, PixelStage | AudioStage)]


@dataclass
class Report:
    """What happened during one turn of a worker."""

    finished: dict[str, str | None] = field(default_factory=dict)  # id: its failure's cause
    tracebacks: dict[str, str] = field(default_factory=dict)  # by id
    committed: list[str] = field(default_factory=list)
    room: int = 0  # further tasks that would keep the worker busy
    seconds: dict[str, float] = field(default_factory=dict)  # spent, by stage
    progress: dict[str, float] = field(default_factory=dict)  # by id, the share that is done
    device: str | None = None  # with its precision


class Worker:
    def __init__(self, job: Job, device: str | None, cores: int) -> None:
        """Load the networks. Nothing is written before the first turn."""
        self._job, self._specs = job, job.specs
        self._stages = {name: copy(stage) for name, stage in job.stages.items()}
        vocabulary = {k: v for spec in self._specs.values() for k, v in spec.vocabulary.items()}
        self._runtime = Runtime(vocabulary, device, job.optimize)
        self._batcher: Batcher | None = None
        try:
            self._set_up(cores)
        except BaseException:
            self._runtime.close()
            raise
        self._resumer = Resumer(job.store, self._specs)
        self._lookahead = min(cores, 16)
        ahead = self._batcher.size if self._batcher else 64
        self._decoders = DecoderPool(self._begin, job.frames, self._lookahead, ahead, job.deadline)
        self._decoding: dict[str, Work] = {}
        self._decoded: deque[Work] = deque()  # all that is left is to finish them
        self._held = 0
        self._uncommitted: list[str] = []
        self._used_up: list[str] = []  # those of them whose saved progress is of no more use
        self._oldest = 0.0
        self._recent: deque[float] = deque()  # when videos finished, in the last turn's time
        self._report = Report()

    def _set_up(self, cores: int) -> None:
        if networks := self._job.networks:
            from .batching import Batcher

            self._batcher = Batcher(
                self._stages, self._runtime.device(networks[0].precision), cores
            )
        for name, stage in self._stages.items():
            stage.runtime = self._runtime
            try:
                stage.setup()
            except Exception as error:
                raise about(name, cause_of(error)) from error

    def _begin(self, task: Task) -> Work:
        return Work(task, self._stages, self._resumer.load, self._stored)

    def _stored(self, task: Task) -> Record | None:
        """What the store has of a task's footage. It has nothing if the file has changed."""
        stored = None if task.footage is None else self._store.get(task.twin or task.entry.id)
        return stored if stored is None or task.twin or stored.footage == task.footage else None

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self._job.store, self._job.proposal, self._job.name)

    @cached_property
    def _store(self) -> Store:
        return Store(Snapshot(folder_at(self._job.store)).with_specs(self._job.proposal.specs))

    def turn(self, tasks: Iterable[Task], commit: bool = False) -> Report:
        """Take on `tasks` and work for about half a second, or until more tasks are wanted.

        With `commit`, do no work but make durable all that has been done.
        """
        for task in tasks:
            self._held += 1
            if any(self._stages[name].decodes for name in task.stages):
                self._decoders.submit(task)
            else:
                self._decoded.append(self._begin(task))
        until, low = time.monotonic() + TURN_SECONDS, min(self._held, self._capacity()) // 2
        while not commit and self._held > low and time.monotonic() < until:
            if not self._finish_one() and (received := self._decoders.receive(0.05)):
                self._handle(*received)
            if self._writer.pending_bytes > COMMIT_BYTES:
                self._commit()
        if commit or time.monotonic() - self._oldest >= self._job.commit_every:
            self._commit()
        self._resumer.save(after=0 if commit else self._job.commit_every)
        report, self._report = self._report, Report()
        report.room = max(0, self._capacity() - self._held)
        return report

    def fold(self) -> None:
        """Turn this worker's commits into parts, now that it has no more to do."""
        self._writer.fold()

    def close(self) -> None:
        self._decoders.close()
        self._stages.clear()
        self._runtime.close()

    def _capacity(self) -> int:
        """Enough tasks for every decoder and one turn, but not so many that others go without."""
        while self._recent and self._recent[0] < time.monotonic() - TURN_SECONDS:
            self._recent.popleft()
        return self._lookahead + 1 + len(self._recent)

    def _handle(self, work: Work, message: Message) -> None:
        id = work.task.entry.id
        if isinstance(message, Opened | Ended) and self._decoding.get(id, work) is not work:
            abandoned = self._decoding.pop(id)
            abandoned.fail_decoding("started again")
            self._resumer.end(abandoned)
            if self._batcher:
                self._batcher.drained(abandoned, hurry=True)
        match message:
            case Opened():
                self._decoding[id] = work
                self._resumer.begin(work)
            case Frame() if self._batcher:
                self._batcher.add(work, message)
            case Sound() if self._batcher:
                self._batcher.hear(work, message)
            case Ended(cause):
                self._decoding.pop(id, None)
                if cause:
                    work.fail_decoding(cause)
                self._decoded.append(work)

    def _finish_one(self) -> bool:
        if not self._decoded:
            return False
        nothing_coming = len(self._decoded) == self._held
        if self._batcher and not self._batcher.drained(self._decoded[0], hurry=nothing_coming):
            return False
        work = self._decoded.popleft()
        task, id = work.task, work.task.entry.id
        self._resumer.end(work)
        # If reading or a network failed, a retry goes on from what was saved. If the results
        # themselves turn out to be at fault, it must not get them back.
        if not work.failures:
            self._used_up.append(id)
        finish(work, self._specs, self._stored(task), self._writer)
        if not self._uncommitted:
            self._oldest = time.monotonic()
        self._held -= 1
        self._uncommitted.append(id)
        self._recent.append(time.monotonic())
        self._report.finished[id] = "; ".join(dict.fromkeys(work.failures.values())) or None
        if work.tracebacks:
            self._report.tracebacks[id] = "\n".join(work.tracebacks)
        return True

    def _commit(self) -> None:
        if self._uncommitted:
            self._writer.commit()
            self._resumer.forget(self._used_up)
            self._report.committed += self._uncommitted
            self._uncommitted, self._used_up = [], []
