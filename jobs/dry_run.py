"""`--dry-run`: what a run would do. Writes nothing and loads no weights."""

import random
from collections import Counter
from contextlib import closing, suppress
from statistics import fmean
from typing import Any

from ..extractors.runtime.cores import usable_cores
from ..pipeline.errors import VideoError
from ..pipeline.execution.decoder_pool import DecoderPool
from ..pipeline.execution.decoder_process import Ended, Opened
from ..pipeline.execution.work import Work
from ..pipeline.planning.kinds import importable
from ..pipeline.planning.plan import Plan
from ..pipeline.video.sampling import Sampling
from ..store.maintenance.summary import format_bytes
from .extract import plan_run

PROBES = 24
LISTED = 10


def describe_run(deadline: float, **options: Any) -> str:
    with importable(options["recipe"]):
        return _describe(plan_run(fetch_weights=False, **options), deadline)


def _describe(plan: Plan, deadline: float) -> str:
    stages = plan.recipe.stages
    total = (
        len({id for id, _, _ in plan.missing} | {t.entry.id for t in plan.tasks}) + plan.complete
    )
    lines = [
        *plan.notices,
        f"Videos: {total:,}",
        f"Complete: {plan.complete:,}",
        f"Missing files: {len(plan.missing):,}",
        *(f"  {failure.cause}" for failure in plan.missing[:LISTED]),
        *(["  ..."] if len(plan.missing) > LISTED else []),
        f"To do: {len(plan.tasks):,}",
    ]
    work = Counter(name for task in plan.tasks for name in task.stages)
    lines += [f"  {name}: {work[name]:,}" for name in stages if name in work]
    if counts := _sampled_frames(plan, deadline):
        size = sum(
            videos * fmean(map(stages[name].expected_bytes, counts[stages[name].sampling]))
            for name, videos in work.items()
        )
        lines.append(
            f"Expected size: about {format_bytes(round(size))} more"
            f" ({fmean(counts[plan.recipe.frames]):,.0f} sampled frames a video)"
        )
    return "\n".join(lines)


def _sampled_frames(plan: Plan, deadline: float) -> dict[Sampling, list[int]]:
    """Frames sampled from each of a few videos: by rate or step, that depends on their length."""
    frames = plan.recipe.frames
    rules = {frames, *(stage.sampling for stage in plan.recipe.stages.values())}
    if not plan.tasks or all(rule.count for rule in rules):
        return {rule: [rule.count or 0] for rule in rules if plan.tasks}
    probes = random.Random(0).sample(plan.tasks, min(PROBES, len(plan.tasks)))
    counts: dict[Sampling, list[int]] = {rule: [] for rule in rules}
    left, cores = len(probes), min(usable_cores(), 8)
    with closing(DecoderPool(lambda task: Work(task, {}), frames, cores, PROBES, deadline)) as pool:
        for task in probes:
            pool.submit(task)
        while left:
            match pool.receive(1):
                case _, Opened(timeline, _):
                    for rule in rules:
                        with suppress(VideoError):
                            counts[rule].append(len(rule.positions(timeline.times)))
                case _, Ended():
                    left -= 1
    return counts if all(counts.values()) else {}
