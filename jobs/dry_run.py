"""`--dry-run`: what a run would do. Writes nothing and loads no weights."""

import random
from collections import Counter
from contextlib import closing
from statistics import fmean
from typing import Any

from ..extractors.runtime.cores import usable_cores
from ..pipeline.execution.decoder_pool import Decoders
from ..pipeline.execution.decoder_process import Ended, Opened
from ..pipeline.planning.plan import Plan
from ..pipeline.planning.recipe import Stages, load_recipe
from ..store.maintenance.summary import format_bytes
from .extract import plan_run

PROBES = 24
LISTED = 10


def describe_run(
    store: str, recipe: str, settings: dict[str, Any], only: str, deadline: float, **corpus: Any
) -> str:
    asked = load_recipe(recipe, settings, only)
    plan = plan_run(url=store, stages=asked, fetch_weights=False, **corpus)
    stages = plan.stages
    total = len(plan.tasks) + len(plan.missing) + plan.complete
    lines = [
        f"Videos: {total:,}",
        f"Complete: {plan.complete:,}",
        f"Missing files: {len(plan.missing):,}",
        *(f"  {entry.path}" for entry in plan.missing[:LISTED]),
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
    with closing(Decoders(stages, min(usable_cores(), 8), PROBES, deadline)) as decoders:
        for task in probes:
            decoders.submit(task._replace(stages=("frames",)))
        while left:
            match decoders.receive(1):
                case _, Opened(timeline):
                    counts.append(len(timeline.sampled))
                case _, Ended():
                    left -= 1
    return counts
