"""One video on its way through a worker: which frames go where, and what has come of them."""

from __future__ import annotations

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ...redaction import redact
from ...store.format.spec import FRAMES
from ..errors import VideoError, cause_of
from ..planning.plan import Task
from ..planning.recipe import Stages
from ..stage import Arrays, AudioStage, PixelStage, ReviewStage, Run, Stage, Video, WindowStage
from ..stages.frames import FramesSettings
from ..stages.table import STAGES
from ..video.timeline import Numbers, Timeline
from .decoder_process import Answer, Opened, Request, Scanned
from .gathering import Pieces, Rows, Runs, Windows, take

Group = tuple[str, ...]  # stages that want the same frames, and so share their batches
Saved = Callable[["Work", str], Iterable[Arrays]]  # what earlier runs saved of a stage
Stored = Callable[[Task], Mapping[str, Any] | None]  # what the store has of the video


class Work:
    """A new one is begun whenever the decoder starts the video again."""

    def __init__(
        self,
        task: Task,
        stages: Stages,
        saved: Saved = lambda work, stage: (),
        stored: Stored = lambda task: None,
    ) -> None:
        self.task, self.video, self.files = task, Video(task.entry), task.files
        self.stages = {name: stage for name, stage in stages.items() if name in task.stages}
        self.failures: dict[str, str] = {}  # by stage, the cause
        self.tracebacks: list[str] = []
        self.gathered: dict[str, Rows | Pieces] = {}
        self.windows: dict[str, Windows] = {}
        self.runs: dict[str, Runs] = {}
        self.groups: dict[int, tuple[Group, ...]] = {}  # for each frame of the present pass
        self.reached = 0.0  # the share of the scan, or of the sound, that the decoder has read
        self._selected: dict[str, Numbers] = {}
        self._saved, self._stored = saved, stored
        self._read: Arrays = {}  # from the store, for runs

    def request(self, frames: FramesSettings) -> Request:
        stages = self.stages.values()
        return Request(
            self.task.entry,
            frames.decoder,
            frames.folder_fps,
            any(stage.scans or isinstance(stage, PixelStage) for stage in stages),
            tuple(
                {(stage.rate, stage.seconds) for stage in stages if isinstance(stage, AudioStage)}
            ),
            self.files[2:],
        )

    @contextmanager
    def blaming(self, stage: str) -> Iterator[None]:
        """Let whatever the block raises fail this stage of this video, and nothing else."""
        try:
            yield
        except (Exception, SystemExit) as error:
            self.fail(stage, error)

    def fail(self, stage: str, error: BaseException) -> None:
        self.failures.setdefault(stage, f"{stage}: {cause_of(error)}")
        self.tracebacks.append(redact("".join(traceback.format_exception(error))))

    def fail_decoding(self, cause: str) -> None:
        for name, stage in self.stages.items():
            if stage.decodes:
                self.failures.setdefault(name, cause)

    def answer(self, message: Opened | Scanned) -> Answer:
        """The frames that the stages want, now that this much is known of the video."""
        if isinstance(message, Opened):
            self.video.timeline = self._as_stored(message.timeline)
            self.files = self.files._replace(content=message.hashes[0], boxes=message.hashes[1])
        else:
            self.video.scan = message.scan
        by_frames: dict[tuple[object, ...], list[str]] = defaultdict(list)
        wanted = {}
        for name, stage in self.stages.items():
            if stage.scans == isinstance(message, Scanned) and self.can_run(stage):
                with self.blaming(name):
                    wanted[name] = self._begin(stage)
                    # A user's stage may write into its batch, so it shares none.
                    by_frames[
                        wanted[name].tobytes(), type(stage) in STAGES.values() or name
                    ].append(name)
        groups = defaultdict(list)
        for names in by_frames.values():
            for number in wanted[names[0]].tolist():
                groups[number].append(tuple(names))
        self.groups = {number: tuple(each) for number, each in groups.items()}
        scan = any(stage.scans and self.can_run(stage) for stage in self.stages.values())
        return Answer(np.array(sorted(groups), np.int64), scan)

    def _as_stored(self, timeline: Timeline) -> Timeline:
        """Earlier versions repeated a still. A stage that is added needs a row for each time."""
        stored = (
            self._stored(self.task) if timeline.is_still and FRAMES not in self.stages else None
        )
        repeated = stored is not None and len(stored.get("frames/index", ())) > 1
        return replace(timeline, is_still=False) if repeated else timeline

    def can_run(self, stage: Stage) -> bool:
        """Whether neither it nor a stage that it needs has failed."""
        needs = (self.stages[name] for name in stage.upstream if name in self.stages)
        return stage.name not in self.failures and all(map(self.can_run, needs))

    def _begin(self, stage: Stage) -> Numbers:
        """Make room for a stage's results, and return the frames that it needs for them.

        Frames whose results were saved are among them: the video is decoded exactly as before, so
        that damage is noticed in the same way.
        """
        name, numbers = stage.name, np.empty(0, np.int64)
        if isinstance(stage, PixelStage):
            self._selected[name] = stage.select(self.video)
            others = [rows.numbers for rows in self._sharing(stage).values()]
            numbers = np.setdiff1d(self._selected[name], np.concatenate([numbers, *others]))
        elif not isinstance(stage, AudioStage):
            if stage.decodes:
                self.video.sample(stage.sampling)  # one past its limit fails before any decoding
            return numbers
        gathered = Rows(numbers) if isinstance(stage, PixelStage) else Pieces()
        for piece in self._saved(self, name):
            gathered.restore(piece)
        self.gathered[name] = gathered
        if isinstance(stage, WindowStage) and isinstance(gathered, Rows):
            windows = self.video.timeline.windows(numbers, stage.window, stage.fps)
            self.windows[name] = Windows(numbers[~gathered.done], windows[~gathered.done])
            return np.unique(windows)
        if isinstance(stage, ReviewStage) and isinstance(gathered, Rows):
            self.runs[name] = Runs(gathered, stage.run_length)
        return numbers

    def _sharing(self, stage: PixelStage) -> dict[str, Rows]:
        """The rows of the stages that have this one's network."""
        return {
            name: rows
            for name, rows in list(self.gathered.items())
            if isinstance(rows, Rows)
            and getattr(self.stages[name], "network", None) == stage.network
        }

    @property
    def share_done(self) -> float:
        """Of the frames that its stages have asked for so far, and of the scan or the sound."""
        done = [rows.done for rows in list(self.gathered.values()) if isinstance(rows, Rows)]
        frames = sum(int(each.sum()) for each in done) / max(1, sum(map(len, done)))
        return (frames + self.reached) / max(1, bool(done) + bool(self.reached))

    def awaits(self, stage: str, number: int) -> bool:
        """Whether a stage still has a use for a frame, or a piece of sound."""
        if stage in self.failures or stage not in self.gathered:
            return False
        if stage in self.windows:
            return self.windows[stage].wants(number)
        return not self.gathered[stage].has(number)

    def next_run(self, stage: ReviewStage) -> tuple[Numbers, Run] | None:
        """Hand over a run whose frames have all come, and have been through the stages it needs."""
        runs = self.runs[stage.name]
        if not self.can_run(stage):
            runs.frames.clear()
        numbers = runs.complete
        if numbers is None or any(self.awaits(n, each) for n in stage.upstream for each in numbers):
            return None
        rows = {name: self._rows(name, numbers) for name in stage.needs}
        return numbers, Run(runs.pop(), runs.size, self.video.timeline.time_of(numbers), rows)

    def _rows(self, name: str, numbers: Numbers) -> Any:
        stage, _, key = name.partition("/")
        if isinstance(rows := self.gathered.get(stage), Rows):
            return rows.arrays[key][rows.numbers.searchsorted(numbers)]
        for each in {name, "frames/index"} - self._read.keys():
            self._read[each] = (self._stored(self.task) or {})[each]
        order = np.argsort(index := self._read["frames/index"])
        return self._read[name][order[index.searchsorted(numbers, sorter=order)]]

    def results(self, stage: Stage) -> Arrays:
        """All that `compute` gave for a stage that decodes."""
        if isinstance(gathered := self.gathered.get(stage.name), Pieces):
            return gathered.joined()
        if not isinstance(stage, PixelStage):
            return {}
        numbers = self._selected[stage.name]
        sources = {
            n: r for n, r in self._sharing(stage).items() if np.isin(r.numbers, numbers).any()
        }
        for name, rows in sources.items():
            if not rows.done.all():
                raise VideoError(self.failures[name])
        return take(list(sources.values()), numbers)
