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
    from ..extractors.runtime.cores import usable_cores

    cpu = f"cpu ({counted(usable_cores(), 'core')})"
    if not job.networks:
        return f"{cpu}, with no network"
    import torch

    from ..extractors.runtime.device import Device

    precisions = dict.fromkeys(stage.precision for stage in job.networks)
    devices = [Device.choose(name, precision, job.optimize) for precision in precisions]
    formats = (
        "int8" if device.precision == "int8" else str(device.dtype).removeprefix("torch.")
        for device in devices
    )
    where = devices[0].torch
    place = f"{where} ({torch.cuda.get_device_name(where)})" if where.type == "cuda" else where.type
    return f"{cpu if place == 'cpu' else place} in {' and '.join(dict.fromkeys(formats))}"


def describe_models(job: Job) -> str:
    names = (getattr(stage.settings, "model", None) or stage.name for stage in job.networks)
    return ", ".join(dict.fromkeys(map(str, names)))
