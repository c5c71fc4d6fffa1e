"""The one worker that every runner drives: decode, run the stages, commit."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Iterable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...store.format.files import folder_at
from ...store.format.snapshot import Snapshot
from ...store.format.spec import Source
from ...store.reader import Store
from ...store.writer import Proposal, Writer
from ..errors import VideoError, cause_of
from ..planning.footage import source_of
from ..planning.plan import Task
from ..planning.recipe import Stages
from ..stage import Arrays, Runtime, Timeline, Video, Vocabulary
from .decoder_pool import DecoderPool
from .decoder_process import Ended, Frame, Message, Opened, Scanned
from .resuming import Resumer

if TYPE_CHECKING:
    from .batching import Batcher

COMMIT_BYTES = 128 << 20
TURN_SECONDS = 0.5


class Job(NamedTuple):
    """All that a worker needs to know, apart from its tasks."""

    store: str
    name: str  # marks its commits in the journal
    stages: Stages
    running: set[str]  # the stages that have work, and so are set up
    proposal: Proposal
    deadline: float  # seconds that a decoder may go without progress
    commit_every: float  # seconds that a finished video may wait for its commit

    @property
    def vocabulary(self) -> Vocabulary:
        specs = [*self.proposal.replaces.values(), *self.proposal.specs]
        return {key: names for spec in specs for key, names in spec.vocabulary.items()}


@dataclass
class Report:
    """What happened during one turn of a worker."""

    finished: dict[str, str | None] = field(default_factory=dict)  # id: its failure's cause
    committed: list[str] = field(default_factory=list)
    room: int = 0  # further tasks that would keep the worker busy


class Worker:
    def __init__(self, job: Job, device: str | None, cores: int) -> None:
        """Load the networks. Nothing is written before the first turn."""
        self._job, self._stages = job, deepcopy(job.stages)
        self._batcher: Batcher | None = None
        runtime = Runtime(job.vocabulary)
        self._lookahead = min(cores, 16)
        if networks := [name for name in job.running if job.stages[name].has_network]:
            from ...extractors.runtime.device import Device
            from .batching import Batcher

            runtime.device = Device.choose(device, job.stages[networks[0]].precision)
            self._batcher = Batcher(self._stages, runtime.device, cores)
        for name, stage in self._stages.items():
            if name in job.running:
                stage.setup(runtime)
        ahead = self._batcher.size if self._batcher else 64
        self._decoders = DecoderPool(job.stages, self._lookahead, ahead, job.deadline)
        self._resumer = Resumer(job.store, self._stages, job.proposal.specs)
        self._decoding: dict[str, Video] = {}
        self._decoded: deque[tuple[Task, Video]] = deque()  # all that is left is to finish them
        self._held = 0
        self._uncommitted: list[str] = []
        self._used_up: list[str] = []  # those of them whose saved progress is of no more use
        self._oldest = 0.0
        self._recent: deque[float] = deque()  # when videos finished, in the last turn's time
        self._report = Report()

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
                self._decoded.append((task, Video(task.entry, files=task.files)))
        until, low = time.monotonic() + TURN_SECONDS, min(self._held, self._appetite()) // 2
        while not commit and self._held > low and time.monotonic() < until:
            if not self._finish_one() and (received := self._decoders.receive(0.05)):
                self._handle(*received)
            if self._writer.pending_bytes > COMMIT_BYTES:
                self._commit()
        if commit or time.monotonic() - self._oldest >= self._job.commit_every:
            self._commit()
        self._resumer.save(after=0 if commit else self._job.commit_every)
        report, self._report = self._report, Report()
        report.room = max(0, self._appetite() - self._held)
        return report

    def fold(self) -> None:
        """Turn this worker's commits into parts, now that it has no more to do."""
        self._writer.fold()

    def close(self) -> None:
        self._decoders.close()

    def _appetite(self) -> int:
        """Enough tasks for every decoder and one turn, but not so many that others go without."""
        while self._recent and self._recent[0] < time.monotonic() - TURN_SECONDS:
            self._recent.popleft()
        return self._lookahead + 1 + len(self._recent)

    def _handle(self, task: Task, message: Message) -> None:
        video_id = task.entry.id
        match message:
            case Opened(timeline, files):
                if abandoned := self._decoding.get(video_id):
                    self._abandon(task, abandoned)
                self._decoding[video_id] = Video(task.entry, files=files)
                self._decoding[video_id].timeline = timeline
                self._resumer.begin(task, self._decoding[video_id])
            case Scanned(scan):
                self._decoding[video_id].scan = scan
            case Frame():
                assert self._batcher
                self._batcher.add(self._decoding[video_id], message)
            case Ended(cause):
                video = self._decoding.pop(video_id, None) or Video(task.entry, files=task.files)
                for name in task.stages:
                    if cause and self._stages[name].decodes:
                        video.failures.setdefault(name, cause)
                self._decoded.append((task, video))

    def _abandon(self, task: Task, video: Video) -> None:
        video.failures = dict.fromkeys(task.stages, "started again")
        if self._batcher:
            self._batcher.drained(video, hurry=True)

    def _finish_one(self) -> bool:
        if not self._decoded:
            return False
        task, video = self._decoded[0]
        nothing_coming = len(self._decoded) == self._held
        if self._batcher and not self._batcher.drained(video, hurry=nothing_coming):
            return False
        self._decoded.popleft()
        id = task.entry.id
        self._resumer.end(id)
        # If reading or a network failed, a retry goes on from what was saved. If the results
        # themselves turn out to be at fault, it must not get them back.
        if not video.failures:
            self._used_up.append(id)
        self._store_results(task, video)
        causes = {cause: name for name, cause in reversed(video.failures.items())}
        for cause, name in reversed(causes.items()):
            self._writer.fail(id, name, cause)
        if not self._uncommitted:
            self._oldest = time.monotonic()
        self._held -= 1
        self._uncommitted.append(id)
        self._recent.append(time.monotonic())
        self._report.finished[id] = "; ".join(reversed(causes)) or None
        return True

    def _store_results(self, task: Task, video: Video) -> None:
        id, source = task.entry.id, source_of(task.entry)
        stored = self._store.get(task.twin or id) if task.footage is not None else None
        arrays = dict(stored) if task.twin and stored else {}
        axes = {name: stored.axes(name) for name in arrays if stored}
        if stored and "frames/index" in arrays:
            source = Source(*source[:4], *stored.source[4:])
        made = self._run_stages(task, video, {} if stored is None else stored)
        for name in made:
            stage, _, short = name.partition("/")
            declared = self._stages[stage].axes
            axes[name] = declared.get(short, declared.get("*", ()))
        if "frames/index" in made:
            source = _with_facts(source, video.timeline)
        if arrays := arrays | made:
            footage = (
                video.files.footage(source.start, source.end)
                if task.footage is None
                else task.footage
            )
            self._writer.add(id, footage, arrays, axes, source, stored)
            if not task.located and video.files.content:
                self._writer.locate(id, footage, source, video.files)

    def _run_stages(self, task: Task, video: Video, stored: Mapping[str, NDArray[Any]]) -> Arrays:
        """The new arrays by full name. If a stage fails, `video.failures` says why."""
        made: Arrays = {}
        lacking = set(video.failures)
        for name in task.stages:
            stage = self._stages[name]
            if lacking.intersection([name, *stage.upstream]):
                lacking.add(name)
                continue
            try:
                for needed in set(stage.needs) - video.arrays.keys():
                    video.arrays[needed] = stored[needed]
                arrays = {f"{name}/{key}": array for key, array in stage.finish(video).items()}
                for key, array in arrays.items():
                    if not _finite(array):
                        raise VideoError(f"{key} has a value that is not finite")
            except Exception as error:
                video.failures[name] = f"{name}: {cause_of(error)}"
                lacking.add(name)
            else:
                made |= arrays
                video.arrays |= arrays
        return made

    def _commit(self) -> None:
        if self._uncommitted:
            self._writer.commit()
            self._resumer.forget(self._used_up)
            self._report.committed += self._uncommitted
            self._uncommitted, self._used_up = [], []


def _with_facts(source: Source, timeline: Timeline) -> Source:
    times = timeline.times
    shown_for = (times[-1] - times[0]) * len(times) / max(len(times) - 1, 1)
    return source._replace(decoder=timeline.decoder, frames=len(times), duration=float(shown_for))


def _finite(array: NDArray[Any], block: int = 1 << 20) -> bool:
    """In blocks, so that checking a long video's features takes no memory to speak of."""
    if array.dtype.kind != "f":
        return True
    flat = array.reshape(-1)
    return all(np.isfinite(flat[i : i + block]).all() for i in range(0, len(flat), block))
