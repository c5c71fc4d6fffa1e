"""The one worker that every runner drives. Its caller's thread does nothing but feed the device."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING

from ...store.format.files import folder_at
from ...store.format.snapshot import Snapshot
from ...store.reader import Record, Store
from ..errors import about, cause_of
from ..planning.plan import Task
from ..runtime import Runtime
from .decoder_pool import DecoderPool
from .decoder_process import Ended, Frame, Message, Opened, Sound
from .finisher import Finisher
from .job import Job, Report
from .resuming import Resumer
from .work import Work

if TYPE_CHECKING:
    from .batching import Batcher

TURN_SECONDS = 0.5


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
        has_gpu = self._batcher is not None and self._batcher.device.runs_ahead
        processes = min(max(2, cores // 2), cores, 6) * has_gpu
        self._finisher = Finisher(job, self._resumer, self._stored, processes)
        self._reading = 0  # tasks that the decoders have not ended
        self._decoding: dict[str, Work] = {}  # those of them that have been opened
        self._decoded: list[Work] = []  # their last frames wait for the device, or are on it
        self._recent: deque[float] = deque()  # when videos left it, in the last turn's time
        self._next_look = 0.0
        self._idle_since: float | None = None  # the end of the last turn

    def _set_up(self, cores: int) -> None:
        if networks := self._job.networks:
            from .batching import Batcher

            device = self._runtime.device(networks[0].precision)
            self._batcher = Batcher(self._stages, device, cores, self._job.deadline)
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
    def _store(self) -> Store:
        return Store(Snapshot(folder_at(self._job.store)).with_specs(self._job.proposal.specs))

    def turn(self, tasks: Iterable[Task], commit: bool = False) -> Report:
        """Take on `tasks` and work for about half a second, or until more tasks are wanted.

        With `commit`, do no work but make durable all that has been done.
        """
        report = Report()
        if self._idle_since and not (self._batcher and self._batcher.in_flight):
            report.seconds["waiting"] += time.perf_counter() - self._idle_since
        for task in tasks:
            if any(self._stages[name].decodes for name in task.stages):
                self._reading += 1
                self._decoders.submit(task)
            else:
                self._finisher.finish(self._begin(task))
        if not commit:
            self._work(report)
        after = 0 if commit else self._job.commit_every
        self._finisher.commit(after)
        self._finisher.save(self._resumer.unsaved(after))
        self._finisher.collect(report, None if commit else 0)
        if self._batcher:
            report.add(Report(seconds=self._batcher.seconds))
            self._batcher.seconds.clear()
            report.device = str(self._batcher.device)
        in_work = [*self._decoding.values(), *self._decoded]
        report.progress = {work.task.entry.id: work.share_done for work in in_work}
        report.room = max(0, self._capacity() - self._held())
        self._idle_since = time.perf_counter()
        return report

    def fold(self) -> None:
        """Turn this worker's commits into parts, now that it has no more to do."""
        self._finisher.fold()

    def close(self) -> None:
        self._decoders.close()
        self._finisher.close()
        self._stages.clear()
        self._runtime.close()

    def _held(self) -> int:
        """The device goes on with other videos while a few wait for a slow commit."""
        spare = 2 * self._lookahead if self._batcher else 0
        return self._reading + len(self._decoded) + max(0, self._finisher.videos - spare)

    def _capacity(self) -> int:
        """Enough tasks for every decoder and one turn, but not so many that others go without."""
        while self._recent and self._recent[0] < time.monotonic() - TURN_SECONDS:
            self._recent.popleft()
        return self._lookahead + 1 + len(self._recent)

    def _work(self, report: Report) -> None:
        until, held = time.monotonic() + TURN_SECONDS, self._held()
        low, batcher = min(held, self._capacity()) // 2, self._batcher
        while time.monotonic() < until and (self._held() > low if held else self._finisher.videos):
            flying, before = bool(batcher and batcher.in_flight), len(report.finished)
            if self._reading:
                start = time.perf_counter()
                received = self._decoders.receive(0.002 if flying else 0.02)
                report.seconds["decoding"] += 0 if flying else time.perf_counter() - start
                if received:
                    self._handle(*received)
                if not (received and isinstance(received[1], Frame)) or self._is_time():
                    self._release(starved=not received)
            elif batcher and self._decoded:
                self._release(starved=True)
                batcher.land(wait=True)
                self._release(starved=True)
            else:
                self._finisher.collect(report, 0.05)
            self._finisher.collect(report)
            self._recent += [time.monotonic()] * (len(report.finished) - before)

    def _is_time(self) -> bool:
        """To look after decoded videos, which is not worth doing for every frame."""
        if is_time := time.monotonic() >= self._next_look:
            self._next_look = time.monotonic() + 0.005
        return is_time

    def _handle(self, work: Work, message: Message) -> None:
        id = work.task.entry.id
        if isinstance(message, Opened | Ended) and self._decoding.get(id, work) is not work:
            abandoned = self._decoding.pop(id)
            abandoned.fail_decoding("started again")
            self._resumer.end(abandoned)
            if self._batcher:
                self._batcher.drain(abandoned)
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
                self._reading -= 1
                self._decoded.append(work)

    def _release(self, starved: bool) -> None:
        """Hand the finisher those decoded videos that the device is through with."""
        if batcher := self._batcher:
            batcher.land()
        for work in list(self._decoded):
            if batcher:
                # A short batch is better than none for a GPU that is about to run dry.
                runs_dry = batcher.device.runs_ahead and batcher.in_flight < batcher.size
                batcher.flush(work, hurry=not self._reading or (starved and runs_dry))
            if not batcher or batcher.drained(work):
                self._decoded.remove(work)
                self._resumer.end(work)
                self._finisher.finish(work)
