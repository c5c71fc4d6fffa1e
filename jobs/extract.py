"""`vidgraph.extract`: plan a run, start a runner, and see it through."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..manifests.corpus import read_corpus
from ..manifests.entry import Entry
from ..pipeline.errors import RecipeError
from ..pipeline.execution.worker import Job
from ..pipeline.planning.differences import new_spec
from ..pipeline.planning.plan import Plan, Shard, make_plan
from ..pipeline.planning.recipe import Stages, load_recipe, stage_names
from ..store import reader
from ..store.format.files import folder_at
from ..store.writer import Writer, check_target, declare
from .interrupts import deferred_signals
from .runners.local import LocalRunner

if TYPE_CHECKING:
    from .runners.ray_actors import RayRunner

Location = str | os.PathLike[str]


@dataclass
class Outcome:
    extracted: int = 0
    complete: int = 0  # videos that the store already had
    failures: dict[str, str] = field(default_factory=dict)  # id: cause


def extract(
    source: Location | Sequence[Location],
    store: Location,
    recipe: Location = "default",
    settings: Mapping[str, Any] | None = None,
    *,
    only: str | Collection[str] = (),
    redo: str | Collection[str] = (),
    videos: Location | None = None,
    id_column: str | None = None,
    shard: tuple[int, int] = (0, 1),
    device: str | None = None,
    ray: str | None = None,
    worker_cores: int | None = None,
    deadline: float = 60,
    commit_every: float = 20,
) -> Outcome:
    """Add to `store` whatever it lacks of the recipe's stages for the videos of `source`.

    The arguments are the options of `vidgraph extract`. A video that fails is listed in the
    outcome and in the store; a fault in the settings, sources or store raises before any work.
    """
    url, asked = folder_at(store).url, load_recipe(recipe, settings, only)
    plan = plan_run(source, url, asked, redo, videos, id_column, shard)
    stages = plan.stages
    specs = [plan.kept.get(n) or new_spec(stage, plan.digests[n]) for n, stage in stages.items()]
    job = Job(url, stages, plan.running, specs, deadline, commit_every)
    tables = {
        f"{name}/{key}": table
        for name in stages.keys() - plan.kept
        for key, table in stages[name].tables(job.vocabulary).items()
    }

    with ExitStack() as stack:
        # The store changes only once the networks have loaded, so a bad checkpoint costs nothing.
        runner = _start(stack, job, plan, device, ray, worker_cores) if plan.tasks else None
        if stages.keys() - plan.kept:
            declare(url, specs, tables)
        outcome = Outcome(complete=plan.complete, failures=_update_failures(url, plan))
        if runner:
            from .progress import Progress

            with deferred_signals() as stop, stack.pop_all():
                with closing(Progress(len(plan.tasks))) as progress:
                    for finished in runner.run(plan.tasks, stop):
                        progress.update(finished)
                outcome.extracted = progress.finished - len(progress.failures)
                outcome.failures |= progress.failures
    return outcome


def plan_run(
    source: Location | Sequence[Location],
    url: str,
    stages: Stages,
    redo: str | Collection[str],
    videos: Location | None,
    id_column: str | None,
    shard: tuple[int, int],
    fetch_weights: bool = True,
) -> Plan:
    sources = [str(source)] if isinstance(source, str | os.PathLike) else list(map(str, source))
    store = reader.open(url) if check_target(url) else None
    if sources:
        entries = read_corpus(sources, str(videos) if videos else None, id_column)
    elif store is not None:
        entries = [Entry(i, s.path, s.start, s.end, s.boxes) for i, s in store.sources().items()]
    else:
        raise RecipeError(f"name a source: there is no store at {url} to take the videos from")
    return make_plan(entries, stages, store, stage_names(redo), Shard(*shard), fetch_weights)


def _start(
    stack: ExitStack, job: Job, plan: Plan, device: str | None, ray: str | None, cores: int | None
) -> LocalRunner | RayRunner:
    if not ray and device in (None, "cuda") and _several_gpus(plan):
        ray = "local"
    if not ray:
        return stack.enter_context(closing(LocalRunner(job, device)))
    from .runners.ray_session import ray_session

    stack.enter_context(ray_session(ray))
    from .runners.ray_actors import RayRunner

    return stack.enter_context(closing(RayRunner(job, plan.digests, device, cores)))


def _several_gpus(plan: Plan) -> bool:
    if len(plan.tasks) < 2 or not any(plan.stages[name].has_network for name in plan.running):
        return False
    import torch

    return torch.cuda.device_count() > 1


def _update_failures(url: str, plan: Plan) -> dict[str, str]:
    """List the missing files as failures, and unlist the videos that lack nothing after all."""
    causes = {}
    if plan.missing or plan.recovered:
        writer = Writer(url)
        for entry in plan.missing:
            causes[entry.id] = f"{entry.path}: no such file"
            writer.fail(entry.id, entry.path, causes[entry.id])
        for video_id in plan.recovered:
            writer.clear(video_id)
        writer.commit()
    return causes
