"""One worker on one device, in this process."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice

from ...extractors.runtime.cores import granted_cores
from ...pipeline.execution.job import Job, Report
from ...pipeline.execution.worker import Worker
from ...pipeline.planning.plan import Task
from ...store.format.outages import riding_out


class LocalRunner:
    def __init__(self, job: Job, device: str | None) -> None:
        self._worker = Worker(job, device, granted_cores())
        self._store, self._open = job.store, ExitStack()
        self._open.callback(self._worker.close)
        self._open.enter_context(riding_out(job.store))

    def run(self, tasks: Sequence[Task], stop: Sequence[int]) -> Iterator[Report]:
        """Yield videos as they finish, until all have or `stop` is no longer empty."""
        waiting, left, room = iter(tasks), len(tasks), 0
        self._open.enter_context(riding_out(self._store, stop))
        try:
            while left and not stop:
                report = self._worker.turn(islice(waiting, room))
                left, room = left - len(report.finished), report.room
                yield report
        finally:
            self._worker.turn([], commit=True)

    def close(self) -> None:
        self._open.close()
