"""From what was gathered for a video to its rows in the store."""

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from ...store.format.spec import FRAME, FRAMES, Source, StageSpec
from ...store.reader import Record
from ...store.writer import Writer
from ..errors import VideoError
from ..planning.footage import source_of
from ..stage import Arrays, DerivedStage, Stage
from .gathering import checked
from .work import Work

Axes = dict[str, tuple[str, ...]]
Derive = Callable[[DerivedStage, "Inputs"], Arrays]


class Inputs(Mapping[str, NDArray[Any]]):
    """The arrays of some stages of a video, new or stored. Each is the caller's own copy."""

    def __init__(self, stages: set[str], made: Arrays, stored: Record | None) -> None:
        self._stages, self._made = stages, made
        self._stored: Mapping[str, NDArray[Any]] = {} if stored is None else stored

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self:
            known = ", ".join(self) or "none"
            raise KeyError(f"{name} is not among the arrays of the stages that it needs: {known}")
        return self._made[name].copy() if name in self._made else self._stored[name]

    def __contains__(self, name: object) -> bool:
        if str(name).partition("/")[0] not in self._stages:
            return False
        return name in self._made or name in self._stored

    def __iter__(self) -> Iterator[str]:
        return filter(self.__contains__, dict.fromkeys([*self._made, *self._stored]))

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Finished(NamedTuple):
    arrays: Arrays  # by full name
    axes: Axes
    stored: Record | None
    seconds: dict[str, float]  # by stage


def finish(
    work: Work, specs: Mapping[str, StageSpec], stored: Record | None, derive: Derive
) -> Finished:
    """The arrays of the stages that succeed. The others join the work's failures.

    `stored` is what the store has of the video, or of its twin.
    """
    arrays: Arrays = {}
    axes: Axes = {}
    seconds = {}
    if work.task.twin and stored is not None:
        arrays, axes = dict(stored), {name: stored.axes(name) for name in stored}
    for name, stage in work.stages.items():
        if work.can_run(stage):
            start = time.perf_counter()
            with work.blaming(name):
                inputs = Inputs(_ancestors(name, specs), arrays, stored)
                made = _arrays_of(stage, work, inputs, derive)
                axes |= _axes_of(stage, made, inputs)
                arrays |= {f"{name}/{key}": array for key, array in made.items()}
            seconds[name] = time.perf_counter() - start
    return Finished(arrays, axes, stored, seconds)


def record(work: Work, finished: Finished, writer: Writer) -> None:
    """Give the writer a video's arrays and its failures."""
    (arrays, axes, stored, _), task, source = finished, work.task, source_of(work.task.entry)
    if task.twin and stored is not None:
        source = Source(*source[:4], *stored.source[4:])
    if FRAMES in work.stages and FRAMES not in work.failures:
        timeline = work.video.timeline
        source = Source(*source[:4], timeline.decoder, len(timeline.times), timeline.duration)
    id = task.entry.id
    if arrays:
        footage = work.files.footage(*source[1:3]) if task.footage is None else task.footage
        writer.add(id, footage, arrays, axes, source, stored)
        if not task.located and work.files.content:
            writer.locate(id, footage, source, work.files)
    causes = {cause: name for name, cause in reversed(work.failures.items())}
    for cause, name in reversed(causes.items()):
        writer.fail(id, name, cause)


def _ancestors(stage: str, specs: Mapping[str, StageSpec]) -> set[str]:
    return {name for need in specs[stage].needs for name in {need, *_ancestors(need, specs)}}


def _arrays_of(stage: Stage, work: Work, inputs: Inputs, derive: Derive) -> Arrays:
    if not isinstance(stage, DerivedStage):
        return checked(stage.name, stage.finish(work.video, work.results(stage)))
    if lacking := [name for name in stage.needs if name not in inputs]:
        raise VideoError(
            f"it needs {lacking[0]}, and the video has {', '.join(inputs) or 'nothing'}"
        )
    return derive(stage, inputs)


def _axes_of(stage: Stage, arrays: Arrays, inputs: Inputs) -> Axes:
    """The declared axes by full name. Axes of one name must have one length."""
    declared = {key: stage.axes_of(key) for key in arrays}
    lengths = {}
    if stage.name != FRAMES and any(FRAME in axes for axes in declared.values()):
        lengths[FRAME] = len(inputs["frames/index"])
    for key, axes in declared.items():
        shape = arrays[key].shape
        if len(axes) > len(shape) or any(
            lengths.setdefault(a, n) != n for a, n in zip(axes, shape, strict=False)
        ):
            raise VideoError(f"{stage.name}/{key} is {shape}, but its axes {axes} are {lengths}")
    return {f"{stage.name}/{key}": axes for key, axes in declared.items()}
