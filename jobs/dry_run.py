"""`--dry-run`: what a run would do. Writes nothing and loads no weights."""

import random
from collections import Counter
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import accumulate, islice
from statistics import fmean

from ..extractors.runtime.cores import usable_cores
from ..manifests.errors import ManifestError
from ..pipeline.errors import VideoError
from ..pipeline.execution.decoder_pool import DecoderPool
from ..pipeline.execution.decoder_process import Ended, Opened
from ..pipeline.execution.work import Work
from ..pipeline.planning.plan import Plan, Task
from ..pipeline.stage import Video
from ..pipeline.stages.objects import ObjectsStage
from ..pipeline.video.sampling import Sampling
from ..pipeline.video.timeline import Timeline
from ..store.maintenance.summary import format_bytes, printable

PROBES, PROBE_BYTES = 24, 1 << 30  # A decoder reads all of a file that it opens.
LISTED = 10


@dataclass
class Forecast:
    understood: list[str]  # how the sources were read
    videos: int
    complete: int
    missing: dict[str, str]  # id: cause
    to_do: int
    stages: dict[str, int]  # how many videos lack each
    opened: int  # a sample of those to do
    failing: dict[str, str]  # among them
    frames: float | None = None  # sampled from a video, on average
    bytes: int | None = None

    def describe(self) -> str:
        lines = [
            *self.understood,
            f"Videos: {self.videos:,}",
            f"Complete: {self.complete:,}",
            f"Missing files: {len(self.missing):,}",
            *_listed(self.missing),
            f"To do: {self.to_do:,}",
            *(f"  {name}: {videos:,}" for name, videos in self.stages.items()),
        ]
        if self.opened:
            lines += [f"Would fail: {len(self.failing)} of the {self.opened} that were opened"]
            lines += _listed(self.failing)
        if self.bytes is not None:
            lines.append(
                f"Expected size: about {format_bytes(self.bytes)} more"
                f" ({self.frames:,.0f} sampled frames a video)"
            )
        return "\n".join(map(printable, lines))


def _listed(causes: Mapping[str, str]) -> list[str]:
    lines = [f"  {id}: {cause}" for id, cause in islice(causes.items(), LISTED)]
    return lines + ["  ..."] * (len(causes) > LISTED)


def forecast(plan: Plan, deadline: float) -> Forecast:
    stages, frames = plan.recipe.stages, plan.recipe.frames
    missing = {id: cause for id, _, cause in plan.missing} | plan.unread
    work = Counter(name for task in plan.tasks for name in task.stages)
    timelines, failing = _probe(plan, deadline)
    found = Forecast(
        [*plan.understood, *(line for notice in plan.notices for line in notice.splitlines())],
        len(missing.keys() | {task.entry.id for task in plan.tasks}) + plan.complete,
        plan.complete,
        missing,
        len(plan.tasks),
        {name: work[name] for name in stages if name in work},
        len(timelines.keys() | failing.keys()),
        failing,
    )

    def counts(rule: Sampling) -> list[int]:
        """Frames sampled from each video that was opened."""
        lengths = []
        for timeline in timelines.values():
            with suppress(VideoError):
                lengths.append(len(rule.positions(timeline.times, timeline.is_still)))
        return lengths or ([rule.count] if rule.count else [])

    sampled = {rule: counts(rule) for rule in {frames, *(stages[name].sampling for name in work)}}
    if work and all(sampled.values()):
        sizes = (
            videos * fmean(map(stages[name].expected_bytes, sampled[stages[name].sampling]))
            for name, videos in work.items()
        )
        found.frames, found.bytes = fmean(sampled[frames]), round(sum(sizes))
    return found


def _probe(plan: Plan, deadline: float) -> tuple[dict[str, Timeline], dict[str, str]]:
    """Open a few videos as a worker would. By id: what they hold, and why some would fail."""
    stages = plan.recipe.stages
    sample = random.Random(0).sample(plan.tasks, min(PROBES, len(plan.tasks)))
    before = accumulate((task.files.size for task in sample), initial=0)
    probes = [task for task, size in zip(sample, before, strict=False) if size < PROBE_BYTES]
    timelines: dict[str, Timeline] = {}
    failing: dict[str, str] = {}
    if not probes:
        return timelines, failing

    def check(task: Task, timeline: Timeline) -> None:
        video = Video(task.entry)
        video.timeline = timelines[task.entry.id] = timeline
        try:
            for stage in (stages[name] for name in task.stages if stages[name].decodes):
                video.sample(stage.sampling)
                if isinstance(stage, ObjectsStage):
                    stage.select(video)  # which reads a file of boxes
        except (ManifestError, VideoError) as error:
            failing[task.entry.id] = str(error)

    left, cores = len(probes), min(usable_cores(), 8, len(probes))
    pool = DecoderPool(lambda task: Work(task, {}), plan.recipe.frames, cores, PROBES, deadline)
    with closing(pool):
        for task in probes:
            pool.submit(task)
        while left:
            match pool.receive(1):
                case work, Opened(timeline, _):
                    check(work.task, timeline)
                case work, Ended(cause):
                    left -= 1
                    if cause and any(stages[name].decodes for name in work.task.stages):
                        failing[work.task.entry.id] = cause
    return timelines, dict(sorted(failing.items()))
