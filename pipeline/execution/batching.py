"""Gathering the frames and windows of many videos into batches, and giving them to the device.

A GPU computes behind its host's back. A batch is "in flight" from when it has been given until
its results have come back, and the next ones are given meanwhile.
"""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...extractors.runtime.device import Device, Mark
from ..planning.recipe import Stages
from ..stage import Arrays, AudioStage, FrameStage, Results, ReviewStage, WindowStage
from .decoder_process import Frame, Sound
from .gathering import Pieces, Rows, as_arrays, check_finite, checked
from .shortage import LastingShortage, Shortage
from .work import Group, Work

BYTES_A_FRAME = 8 << 20  # frames above this size make for shorter batches
WINDOW_FRAMES = 128  # in one batch of windows
PATIENCE = 0.5  # seconds that a decoded video waits for others to fill its last batch
IN_FLIGHT = 6  # full batches, of any stages


class Item(NamedTuple):
    work: Work
    number: int
    pixels: Any = None  # a frame as the decoder sent it, or the frames of a window on the device


@dataclass
class _Waiting:
    group: Group
    are_windows: bool
    items: list[Item] = field(default_factory=list)


class _Flight(NamedTuple):
    stage: str
    items: list[Item]
    arrays: Arrays  # being filled until `end`
    start: Mark
    end: Mark


class Batcher:
    """Batches are filled across videos of one frame size."""

    def __init__(self, stages: Stages, device: Device, cores: int, deadline: float = 60) -> None:
        self._stages, self.device = stages, device
        self.size = 32 if device.runs_ahead else min(max(8, 4 * cores), 32)
        self.seconds: dict[str, float] = defaultdict(float)  # of the device, by stage
        self._shortages = {name: Shortage(name, device, deadline) for name in stages}
        self._waiting: dict[Hashable, _Waiting] = {}
        self._flights: deque[_Flight] = deque()
        self._since: dict[Work, float] = {}
        self._started = device.mark()  # when the device began the present step

    @property
    def in_flight(self) -> int:
        """How many frames."""
        return sum(len(flight.items) for flight in self._flights)

    def add(self, work: Work, frame: Frame) -> None:
        room = self.size * BYTES_A_FRAME // max(frame.pixels.nbytes, BYTES_A_FRAME)
        for group in frame.groups:
            if any(work.awaits(name, frame.number) for name in group):
                self._queue(group, frame.pixels.shape, False, Item(work, *frame[:2]), room)

    def _queue(
        self, group: Group, shape: Hashable, are_windows: bool, item: Item, room: int
    ) -> None:
        key = group, shape, are_windows
        (items := self._waiting.setdefault(key, _Waiting(group, are_windows)).items).append(item)
        if len(items) >= room:
            self._run(key)

    def flush(self, work: Work, hurry: bool) -> None:
        """Run the last frames of a fully decoded video, if they have waited long enough."""
        since = self._since.setdefault(work, time.monotonic())
        if hurry or time.monotonic() - since >= PATIENCE:
            while keys := self._holding(work):
                self._run(keys[0])

    def _holding(self, work: Work) -> list[Hashable]:
        return [k for k, w in self._waiting.items() if any(i.work is work for i in w.items)]

    def drained(self, work: Work) -> bool:
        """Whether all results of a fully decoded video have come back."""
        if self._holding(work) or any(i.work is work for f in self._flights for i in f.items):
            return False
        self._since.pop(work, None)
        return True

    def drain(self, work: Work) -> None:
        self.flush(work, hurry=True)
        while not self.drained(work):
            self.land(wait=True)

    @torch.inference_mode()
    def land(self, wait: bool = False) -> None:
        """Take the results that have come back. With `wait`, at least the oldest batch's."""
        while self._flights and (wait or self._flights[0].end.is_reached()):
            (flight := self._flights.popleft()).end.wait()
            self.seconds[flight.stage] += flight.end.since(flight.start)
            wait, numbers = False, np.array([item.number for item in flight.items])
            for work, rows in _by_work(flight.items).items():
                gathered = work.gathered[flight.stage]
                assert isinstance(gathered, Rows)
                run = slice(rows[0], rows[-1] + 1)
                own: Any = run if len(rows) == run.stop - run.start else rows
                with work.blaming(flight.stage):
                    arrays = {key: values[own] for key, values in flight.arrays.items()}
                    gathered.put(numbers[own], check_finite(flight.stage, arrays))
                self._review(work)

    @torch.inference_mode()
    def _run(self, key: Hashable) -> None:
        waiting = self._waiting.pop(key)
        items = waiting.items
        while self.in_flight > IN_FLIGHT * self.size:
            self.land(wait=True)
        whole = cache(lambda: self.device.upload([item.pixels for item in items]))

        def pixels_of(part: list[Item]) -> Tensor:
            if waiting.are_windows:
                frames = [frame for item in part for frame in item.pixels]
                return torch.stack(frames).unflatten(0, (len(part), -1))
            if len(part) == len(items):
                return whole()
            whole.cache_clear()  # memory may be short
            return self.device.upload([item.pixels for item in part])

        for name in waiting.group:
            stage = self._stages[name]

            def step(part: list[Item], stage: Any = stage) -> None:
                pixels = pixels_of(part)
                self._started = self.device.mark()
                if isinstance(stage, FrameStage):
                    frames = [(item.work.video, item.number) for item in part]
                    self._launch(stage.name, part, stage.compute_for(pixels, frames))
                elif isinstance(stage, ReviewStage):
                    for item, frame in zip(part, stage.prepare(pixels), strict=True):
                        runs = item.work.runs[stage.name]
                        runs.frames[item.number], runs.size = frame, item.pixels.shape[1::-1]
                elif waiting.are_windows:
                    self._launch(stage.name, part, stage.compute(pixels))
                else:
                    self._extend_windows(stage, part, stage.prepare(pixels))

            wanted = [i for i in items if waiting.are_windows or i.work.awaits(name, i.number)]
            self._attempt(name, wanted, step)
            self.land()
        for work in _by_work(items):
            self._review(work)
        self.land()

    def _launch(self, stage: str, items: list[Item], results: Results) -> None:
        arrays = as_arrays(stage, results, len(items), wait=False)
        bare = [Item(item.work, item.number) for item in items]
        self._flights.append(_Flight(stage, bare, arrays, self._started, self.device.mark()))

    def _review(self, work: Work) -> None:
        """Compute the runs that are ready. Call it whenever a video has gained frames or rows."""
        for name in list(work.runs):
            ready: list[Any] = []  # outlasts an attempt that runs out of memory

            def step(_: list[Item], stage: Any = self._stages[name], ready: Any = ready) -> None:
                while run := ready[0] if ready else work.next_run(stage):
                    ready[:], self._started = [run], self.device.mark()
                    items = [Item(work, number) for number in run[0].tolist()]
                    self._launch(stage.name, items, stage.compute(run[1]))
                    ready.clear()

            self._attempt(name, [Item(work, 0)], step)

    def _extend_windows(self, stage: WindowStage, items: list[Item], frames: Tensor) -> None:
        room = min(WINDOW_FRAMES, self.size * BYTES_A_FRAME // frames[0].nbytes) // stage.window
        for (work, number, _), frame in zip(items, frames, strict=True):
            for window in work.windows[stage.name].add(number, frame):
                self._queue((stage.name,), frame.shape, True, Item(work, *window), room)

    def _attempt(self, name: str, items: list[Item], step: Callable[[list[Item]], None]) -> None:
        """Take the items in as few steps as memory allows. An error fails one video."""
        pending, shortage = [items], self._shortages[name]
        while pending:
            part = [item for item in pending.pop() if name not in item.work.failures]
            if len(part) > (most := shortage.most):
                pending += [part[most:], part[:most]]
                continue
            if not part:
                continue
            size = getattr(part[0].pixels, "nbytes", 0)
            try:
                step(part)
            except (torch.AcceleratorError, LastingShortage):
                raise  # every later video would fail too
            except (Exception, SystemExit) as error:
                if isinstance(error, torch.OutOfMemoryError):
                    error.__traceback__ = None  # it holds the step's tensors
                    if shortage.may_retry(len(part), size):
                        pending.append(part)
                        continue
                if len(works := _by_work(part)) > 1:
                    pending += ([part[row] for row in rows] for rows in works.values())
                else:
                    part[0].work.fail(name, error)
            else:
                shortage.succeeded(len(part), size)

    @torch.inference_mode()
    def hear(self, work: Work, sound: Sound) -> None:
        for name, stage in work.stages.items():
            if not (isinstance(stage, AudioStage) and (stage.rate, stage.seconds) == sound.hearing):
                continue
            if isinstance(sound.samples, str):
                work.failures.setdefault(name, f"{name}: {sound.samples}")
            elif work.awaits(name, sound.number):

                def step(_: list[Item], stage: AudioStage = stage) -> None:
                    start = time.perf_counter()
                    samples = torch.tensor(sound.samples, device=self.device.torch)
                    arrays = checked(stage.name, stage.compute(samples))
                    arrays |= {key: arrays[key].astype(float) + sound.time for key in stage.times}
                    pieces = work.gathered[stage.name]
                    assert isinstance(pieces, Pieces)
                    pieces.put(sound.number, arrays)
                    self.seconds[stage.name] += time.perf_counter() - start

                self._attempt(name, [Item(work, sound.number)], step)


def _by_work(items: list[Item]) -> dict[Work, list[int]]:
    rows = defaultdict(list)
    for row, item in enumerate(items):
        rows[item.work].append(row)
    return rows
