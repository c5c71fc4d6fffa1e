"""Saving what the networks have found in a video so far, and taking it up in a later run.

The video is decoded again exactly as before, so that damage is noticed in the same way. Only the
networks' work is skipped.
"""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

import numpy as np

from ...store.format.encoding import as_bytes, canonical, checksum
from ...store.format.spec import StageSpec
from ...store.format.unfinished import Unfinished
from ..planning.plan import Task
from ..planning.recipe import Stages
from ..stage import Arrays, Video


class Resumer:
    """A piece holds "<stage>", some frames' numbers, and "<stage>/<array>", a row for each."""

    def __init__(self, store: str, stages: Stages, specs: Sequence[StageSpec]) -> None:
        self._pieces, self._stages, self._specs = Unfinished(store), stages, specs
        self._open: dict[str, tuple[Task, Video, float]] = {}  # with the time of its last save

    def begin(self, task: Task, video: Video) -> None:
        """Give the stages what earlier runs saved of this video."""
        id = task.entry.id
        self._open[id] = task, video, time.monotonic()
        for piece in self._pieces.load(id, self._basis(task, video)) if id in self._pieces else ():
            for name in piece.keys() & self._stages.keys():
                stage, numbers = self._stages[name], piece[name].tolist()
                keys = {key.partition("/")[2]: key for key in piece if key.startswith(f"{name}/")}
                for row, number in enumerate(numbers):
                    stage.keep(video, number, {key: piece[full][row] for key, full in keys.items()})
                video.restored.setdefault(stage.network_key, set()).update(numbers)

    def save(self, after: float) -> None:
        """Save the results of each video that has gone `after` seconds without."""
        for id, (task, video, since) in self._open.items():
            if video.unsaved and not video.failures and time.monotonic() - since >= after:
                self._pieces.save(id, self._basis(task, video), _stacked(video.unsaved))
                video.unsaved.clear()
                self._open[id] = task, video, time.monotonic()

    def end(self, id: str) -> None:
        self._open.pop(id, None)

    def forget(self, committed: Iterable[str]) -> None:
        self._pieces.drop(committed)

    def _basis(self, task: Task, video: Video) -> str:
        timeline = video.timeline
        specs = [
            asdict(replace(spec, paths={}))
            for spec in self._specs
            if spec.name in set(task.stages) - {"frames"}
        ]
        frames = [checksum(as_bytes(each)) for each in (timeline.times, timeline.sampled)]
        return canonical(
            [task.entry.id, video.files[2:], task.entry[2:4], specs, frames, timeline.decoder]
        )


def _stacked(results: list[tuple[str, int, Arrays]]) -> Arrays:
    columns = defaultdict(list)
    for stage, number, found in results:
        columns[stage].append(np.array(number))
        for name, row in found.items():
            columns[f"{stage}/{name}"].append(row)
    return {name: np.stack(rows) for name, rows in columns.items()}
