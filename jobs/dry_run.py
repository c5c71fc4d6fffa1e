"""`--dry-run`: what a run would do. Writes nothing and loads no weights."""

import random
from collections import Counter
from contextlib import closing
from statistics import fmean
from typing import Any

from ..extractors.runtime.cores import usable_cores
from ..pipeline.execution.decoder_pool import DecoderPool
from ..pipeline.execution.decoder_process import Ended, Opened
from ..pipeline.planning.plan import Plan
from ..pipeline.planning.recipe import Stages
from ..store.maintenance.summary import format_bytes
from .extract import plan_run

PROBES = 24
LISTED = 10


def describe_run(deadline: float, **options: Any) -> str:
    plan = plan_run(fetch_weights=False, **options)
    stages = plan.stages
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
    if counts := _sampled_frames(plan, stages, deadline):
        size = sum(
            videos * fmean(map(stages[name].expected_bytes, counts))
            for name, videos in work.items()
        )
        lines.append(
            f"Expected size: about {format_bytes(round(size))} more"
            f" ({fmean(counts):,.0f} sampled frames a video)"
        )
    return "\n".join(lines)


def _sampled_frames(plan: Plan, stages: Stages, deadline: float) -> list[int]:
    """Frames sampled from each of a few videos: by rate or step, that depends on their length."""
    if count := plan.tasks and stages["frames"].settings.count:
        return [count]
    probes = random.Random(0).sample(plan.tasks, min(PROBES, len(plan.tasks)))
    counts, left = [], len(probes)
    with closing(DecoderPool(stages, min(usable_cores(), 8), PROBES, deadline)) as decoders:
        for task in probes:
            decoders.submit(task._replace(stages=("frames",)))
        while left:
            match decoders.receive(1):
                case _, Opened(timeline, _):
                    counts.append(len(timeline.sampled))
                case _, Ended():
                    left -= 1
    return counts
