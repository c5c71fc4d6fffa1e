"""What a run says before any work."""

from collections import Counter

from ..pipeline.execution.job import Job
from ..pipeline.planning.plan import Plan
from ..store.maintenance.summary import counted


def describe_work(plan: Plan) -> str:
    """The videos and stages to compute. A stage that only some videos lack has their number."""
    work = Counter(name for task in plan.tasks for name in task.stages)
    stages = [
        name if work[name] == len(plan.tasks) else f"{name} ({work[name]:,})"
        for name in plan.recipe.stages
        if name in work
    ]
    others = {"already done": plan.complete, "missing": len(plan.missing)}
    aside = ", ".join(f"{number:,} {what}" for what, number in others.items() if number)
    return (
        f"Extracting {counted(len(plan.tasks), 'video')}{f' ({aside})' * bool(aside)}: "
        f"{', '.join(stages) or 'results that the store has under other ids'}"
    )


def describe_device(job: Job, name: str | None) -> str:
    """Where a worker in this process will run, and in which number format."""
    if not job.networks:
        return "cpu"
    from ..extractors.runtime.device import Device

    precisions = dict.fromkeys(stage.precision for stage in job.networks)
    devices = (Device.choose(name, precision, job.optimize) for precision in precisions)
    return " and ".join(dict.fromkeys(map(str, devices)))


def describe_models(job: Job) -> str:
    names = (getattr(stage.settings, "model", None) or stage.name for stage in job.networks)
    return ", ".join(dict.fromkeys(map(str, names)))
