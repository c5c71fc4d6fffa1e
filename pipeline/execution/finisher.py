"""The threads beside the one that feeds the device: they finish videos, and do all writing."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cached_property
from threading import Lock
from typing import Any

from ...store.reader import Record
from ...store.writer import Writer
from ..planning.plan import Task
from ..stage import Arrays, DerivedStage
from ..stages.table import STAGES
from .deriving import DerivingProcess
from .finishing import Finished, Inputs, finish, record
from .gathering import checked
from .job import Job, Report
from .resuming import Resumer, Unsaved
from .work import Work

COMMIT_BYTES = 128 << 20


class Finisher:
    """Its methods return at once. What they ask for is done in the order of asking."""

    def __init__(
        self, job: Job, resumer: Resumer, stored: Callable[[Task], Record | None], processes: int
    ) -> None:
        """With `processes`, so many videos get their tracks and graphs at once."""
        self._job, self._specs, self._resumer, self._stored = job, job.specs, resumer, stored
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="writer")
        self._finishing = ThreadPoolExecutor(max(1, processes), thread_name_prefix="finisher")
        self._processes = [DerivingProcess() for _ in range(processes)]
        self._idle, self._one_at_a_time = list(self._processes), Lock()
        self._asked: deque[Future[Report]] = deque()
        self.videos = 0  # that have been given and not yet reported
        # The rest is the writing thread's own.
        self._uncommitted: list[str] = []
        self._used_up: list[str] = []  # those of them whose saved progress is of no more use
        self._oldest = 0.0

    @cached_property
    def _writer(self) -> Writer:
        return Writer(self._job.store, self._job.proposal, self._job.name)

    def finish(self, work: Work) -> None:
        self.videos += 1
        # If reading or a network failed, a retry goes on from what was saved. If the results
        # themselves turn out to be at fault, it must not get them back.
        is_used_up = not work.failures
        finished = self._finishing.submit(
            lambda: finish(work, self._specs, self._stored(work.task), self._derive)
        )
        self._ask(self._record, (work, is_used_up, finished))

    def save(self, pieces: list[Unsaved]) -> None:
        if pieces:
            self._ask(self._save, pieces)

    def commit(self, after: float) -> None:
        """Commit, if a finished video has waited so many seconds."""
        self._ask(self._commit, after)

    def fold(self) -> None:
        self._thread.submit(lambda: self._writer.fold()).result()

    def collect(self, report: Report, timeout: float | None = 0) -> None:
        """Add what has been done to `report`, and raise what went wrong. None waits for all."""
        if timeout != 0 and self._asked:
            wait([self._asked[-1 if timeout is None else 0]], timeout)
        while self._asked and self._asked[0].done():
            done = self._asked.popleft().result()
            self.videos -= len(done.finished)
            report.add(done)

    def close(self) -> None:
        self._finishing.shutdown(cancel_futures=True)
        self._thread.shutdown(cancel_futures=True)
        for process in self._processes:
            process.close()

    def _ask(self, step: Callable[[Report, Any], None], argument: Any) -> None:
        def run() -> Report:
            step(report := Report(), argument)
            return report

        self._asked.append(self._thread.submit(run))

    def _derive(self, stage: DerivedStage, inputs: Inputs) -> Arrays:
        if not (self._processes and type(stage) in STAGES.values()):
            with self._one_at_a_time:  # a user's stage may keep state, or reuse its arrays
                arrays = checked(stage.name, stage.compute(inputs))
                return {key: array.copy() for key, array in arrays.items()}
        process = self._idle.pop()
        try:
            return checked(stage.name, process.compute(stage, inputs))
        finally:
            self._idle.append(process)

    def _record(self, report: Report, video: tuple[Work, bool, Future[Finished]]) -> None:
        work, is_used_up, finished = video
        record(work, finished.result(), self._writer)
        report.seconds |= finished.result().seconds
        id = work.task.entry.id
        if is_used_up:
            self._used_up.append(id)
        if not self._uncommitted:
            self._oldest = time.monotonic()
        self._uncommitted.append(id)
        report.finished[id] = "; ".join(dict.fromkeys(work.failures.values())) or None
        if work.tracebacks:
            report.tracebacks[id] = "\n".join(work.tracebacks)
        is_full = self._writer.pending_bytes > COMMIT_BYTES
        self._commit(report, 0 if is_full else self._job.commit_every)

    def _save(self, report: Report, pieces: list[Unsaved]) -> None:
        with _writing(report):
            self._resumer.save(pieces)

    def _commit(self, report: Report, after: float) -> None:
        if self._uncommitted and time.monotonic() - self._oldest >= after:
            with _writing(report):
                self._writer.commit()
                self._resumer.forget(self._used_up)
            report.committed += self._uncommitted
            self._uncommitted, self._used_up = [], []


@contextmanager
def _writing(report: Report) -> Iterator[None]:
    start = time.perf_counter()
    yield
    report.seconds["writing"] += time.perf_counter() - start
