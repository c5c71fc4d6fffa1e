"""Which worker holds which task, so that a worker's death loses none. No Ray in here."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable

from ...pipeline.execution.job import Report
from ...pipeline.planning.plan import Task

STRIKES = 3  # workers that may die holding one video, before the video is held to blame


class Ledger:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._waiting = deque(tasks)
        self._suspects: deque[Task] = deque()  # were unfinished when a worker died
        self._strikes: Counter[str] = Counter()
        self._unfinished: dict[Hashable, dict[str, Task]] = {}
        self._uncommitted: dict[Hashable, dict[str, Task]] = {}
        self.left = len(self._waiting)  # neither committed nor given up

    @property
    def waiting(self) -> int:
        return len(self._waiting) + len(self._suspects)

    def deal(self, worker: Hashable, room: int, workers: int) -> list[Task]:
        """Up to `room` tasks, and near the end no more than a fair share.

        A suspect goes last and alone, so that a second death blames no other video.
        """
        held = self._unfinished.setdefault(worker, {})
        if self._waiting and not any(video_id in self._strikes for video_id in held):
            share = max(len(self._waiting) // workers, 0 if held else 1)
            tasks = [self._waiting.popleft() for _ in range(min(room, share))]
        else:
            tasks = [self._suspects.popleft()] if self._suspects and not held else []
        held.update((task.entry.id, task) for task in tasks)
        return tasks

    def record(self, worker: Hashable, report: Report) -> None:
        uncommitted = self._uncommitted.setdefault(worker, {})
        for video_id in report.finished:
            uncommitted[video_id] = self._unfinished[worker].pop(video_id)
        for video_id in report.committed:
            del uncommitted[video_id]
        self.left -= len(report.committed)

    def lose(self, worker: Hashable, blame: bool) -> list[Task]:
        """Take back a dead worker's tasks. Returns those that have now killed too many workers."""
        self._waiting.extendleft(self._uncommitted.pop(worker, {}).values())
        hopeless = []
        for video_id, task in self._unfinished.pop(worker, {}).items():
            if blame:
                self._strikes[video_id] += 1
            if self._strikes[video_id] >= STRIKES:
                hopeless.append(task)
            else:
                (self._suspects if video_id in self._strikes else self._waiting).append(task)
        self.left -= len(hopeless)
        return hopeless

    def knows(self, worker: Hashable) -> bool:
        return worker in self._unfinished

    def has_unfinished(self, worker: Hashable) -> bool:
        return bool(self._unfinished.get(worker))

    def holds(self, worker: Hashable) -> bool:
        return bool(self._unfinished.get(worker) or self._uncommitted.get(worker))
