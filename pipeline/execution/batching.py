"""Gathering the frames and windows of many videos into batches, and computing them."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...extractors.runtime.device import Device
from ..planning.recipe import Stages
from ..stage import AudioStage, FrameStage, Results, ReviewStage, WindowStage
from .decoder_process import Frame, Sound
from .gathering import Pieces, Rows, checked
from .work import Group, Work

log = logging.getLogger(__name__)

BYTES_A_FRAME = 8 << 20  # frames above this size make for shorter batches
WINDOW_FRAMES = 128  # in one batch of windows
PATIENCE = 0.5  # seconds that a decoded video waits for others to fill its last batch


class Item(NamedTuple):
    work: Work
    number: int
    pixels: Any  # a frame as the decoder sent it, or the frames of a window on the device


@dataclass
class _Waiting:
    group: Group
    are_windows: bool
    items: list[Item] = field(default_factory=list)


class Batcher:
    """Batches are filled across videos of one frame size."""

    def __init__(self, stages: Stages, device: Device, cores: int) -> None:
        self._stages, self._device = stages, device
        self.size = min(max(8, 4 * cores), 32) if device.torch.type == "cpu" else 32
        self._most = dict.fromkeys(stages, self.size)  # lowered when a stage runs out of memory
        self._waiting: dict[Hashable, _Waiting] = {}
        self._since: tuple[Work | None, float] = None, 0.0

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

    def drained(self, work: Work, hurry: bool) -> bool:
        """Whether all frames of a fully decoded video have run; runs them if it is time to."""
        if self._since[0] is not work:
            self._since = work, time.monotonic()
        while keys := [k for k, w in self._waiting.items() if any(i.work is work for i in w.items)]:
            if not hurry and time.monotonic() - self._since[1] < PATIENCE:
                return False
            self._run(keys[0])
        self._since = None, 0.0
        return True

    @torch.inference_mode()
    def _run(self, key: Hashable) -> None:
        waiting = self._waiting.pop(key)
        items = waiting.items
        whole = cache(lambda: self._device.upload([item.pixels for item in items]))

        def pixels_of(part: list[Item]) -> Tensor:
            if waiting.are_windows:
                frames = [frame for item in part for frame in item.pixels]
                return torch.stack(frames).unflatten(0, (len(part), -1))
            return (
                whole()
                if len(part) == len(items)
                else self._device.upload([i.pixels for i in part])
            )

        for name in waiting.group:
            stage = self._stages[name]

            def step(part: list[Item], stage: Any = stage) -> None:
                if isinstance(stage, FrameStage):
                    frames = [(item.work.video, item.number) for item in part]
                    _keep(stage.name, part, stage.compute_for(pixels_of(part), frames))
                elif isinstance(stage, ReviewStage):
                    for item, frame in zip(part, stage.prepare(pixels_of(part)), strict=True):
                        runs = item.work.runs[stage.name]
                        runs.frames[item.number], runs.size = frame, item.pixels.shape[1::-1]
                elif waiting.are_windows:
                    _keep(stage.name, part, stage.compute(pixels_of(part)))
                else:
                    self._extend_windows(stage, part, stage.prepare(pixels_of(part)))

            wanted = [i for i in items if waiting.are_windows or i.work.awaits(name, i.number)]
            self._attempt(name, wanted, step)
        for work in _by_work(items):
            self._review(work)

    def _review(self, work: Work) -> None:
        """Compute the runs that are ready. Call it whenever a video has gained frames or rows."""
        for name in list(work.runs):

            def step(_: list[Item], stage: Any = self._stages[name]) -> None:
                while ready := work.next_run(stage):
                    items = [Item(work, number, None) for number in ready[0].tolist()]
                    _keep(stage.name, items, stage.compute(ready[1]))

            self._attempt(name, [Item(work, 0, None)], step)

    def _extend_windows(self, stage: WindowStage, items: list[Item], frames: Tensor) -> None:
        room = min(WINDOW_FRAMES, self.size * BYTES_A_FRAME // frames[0].nbytes) // stage.window
        for (work, number, _), frame in zip(items, frames, strict=True):
            for window in work.windows[stage.name].add(number, frame):
                self._queue((stage.name,), frame.shape, True, Item(work, *window), room)

    def _attempt(self, name: str, items: list[Item], step: Callable[[list[Item]], None]) -> None:
        """Take the items in as few steps as memory allows. An error fails one video."""
        pending = [items]
        while pending:
            part = [item for item in pending.pop() if name not in item.work.failures]
            if len(part) > (most := self._most[name]):
                pending += [part[most:], part[:most]]
                continue
            try:
                if part:
                    step(part)
            except torch.AcceleratorError:
                raise  # the device is lost: every later video would fail too
            except (Exception, SystemExit) as error:
                if isinstance(error, torch.OutOfMemoryError) and len(part) > 1:
                    self._most[name] = len(part) // 2
                    log.warning("%s ran out of memory; batches are now %d", name, len(part) // 2)
                    pending.append(part)
                elif len(works := _by_work(part)) > 1:
                    pending += ([part[row] for row in rows] for rows in works.values())
                else:
                    part[0].work.fail(name, error)

    @torch.inference_mode()
    def hear(self, work: Work, sound: Sound) -> None:
        for name, stage in work.stages.items():
            if not (isinstance(stage, AudioStage) and (stage.rate, stage.seconds) == sound.hearing):
                continue
            if isinstance(sound.samples, str):
                work.failures.setdefault(name, f"{name}: {sound.samples}")
            elif work.awaits(name, sound.number):

                def step(_: list[Item], stage: AudioStage = stage) -> None:
                    samples = torch.tensor(sound.samples, device=self._device.torch)
                    arrays = checked(stage.name, stage.compute(samples))
                    arrays |= {key: arrays[key].astype(float) + sound.time for key in stage.times}
                    pieces = work.gathered[stage.name]
                    assert isinstance(pieces, Pieces)
                    pieces.put(sound.number, arrays)

                self._attempt(name, [Item(work, sound.number, None)], step)


def _by_work(items: list[Item]) -> dict[Work, list[int]]:
    rows = defaultdict(list)
    for row, item in enumerate(items):
        rows[item.work].append(row)
    return rows


def _keep(stage: str, items: list[Item], results: Results) -> None:
    arrays, numbers = checked(stage, results, len(items)), np.array([item.number for item in items])
    for work, rows in _by_work(items).items():
        gathered = work.gathered[stage]
        assert isinstance(gathered, Rows)
        with work.blaming(stage):
            gathered.put(numbers[rows], {key: values[rows] for key, values in arrays.items()})
