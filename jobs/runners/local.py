"""One worker on one device, in this process."""

from collections.abc import Iterator, Sequence
from itertools import islice

from ...extractors.runtime.cores import usable_cores
from ...pipeline.execution.worker import Job, Report, Worker
from ...pipeline.planning.plan import Task


class LocalRunner:
    def __init__(self, job: Job, device: str | None) -> None:
        self._worker = Worker(job, device, usable_cores())

    def run(self, tasks: Sequence[Task], stop: Sequence[int]) -> Iterator[Report]:
        """Yield videos as they finish, until all have or `stop` is no longer empty."""
        waiting, left, room = iter(tasks), len(tasks), 0
        try:
            while left and not stop:
                report = self._worker.turn(islice(waiting, room))
                left, room = left - len(report.finished), report.room
                yield report
        finally:
            self._worker.turn([], commit=True)

    def close(self) -> None:
        self._worker.close()
