"""`vidgraph.extract`: plan a run, start a runner, and see it through."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from ..manifests.columns.options import Column, Columns
from ..manifests.contents import content_of
from ..manifests.errors import ManifestError
from ..manifests.etags import etags
from ..manifests.locations import map_files
from ..pipeline.errors import RecipeError
from ..pipeline.execution.job import Job
from ..pipeline.planning.footage import fingerprint, source_of
from ..pipeline.planning.kinds import importable
from ..pipeline.planning.plan import Plan, Shard, Task
from ..pipeline.planning.recipe import RecipeSource
from ..store.format.catalogue import Catalogue
from ..store.format.files import folder_at
from ..store.format.spec import Fingerprint
from ..store.writer import Writer, adopt, new_job, settle
from .interrupts import deferred_signals
from .opening import describe_device, describe_models, describe_work
from .outcome import Outcome
from .planning import Location, plan_run
from .progress import LINE_SECONDS, Progress, say, ticking
from .runners.local import LocalRunner

if TYPE_CHECKING:
    from .runners.ray_actors import RayRunner

log = logging.getLogger(__name__)

Start = Callable[[ExitStack, Job, Plan], tuple["LocalRunner | RayRunner", str]]


def extract(
    source: Location | Sequence[Location],
    store: Location,
    recipe: RecipeSource | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    only: str | Collection[str] = (),
    redo: str | Collection[str] = (),
    videos: Location | None = None,
    id_column: Column = None,
    start_column: Column = None,
    end_column: Column = None,
    duration_column: Column = None,
    duration: float | None = None,
    time_unit: str | None = None,
    whole_files: bool = False,
    same_footage: bool = False,
    shard: tuple[int, int] = (0, 1),
    device: str | None = None,
    ray: str | None = None,
    worker_cores: int | None = None,
    max_workers: int | None = None,
    deadline: float = 60,
    commit_every: float = 20,
    verbose: bool = False,
) -> Outcome:
    """Add to `store` whatever it lacks of the recipe's stages for the videos of `source`.

    The arguments are the options of `vidgraph extract`. A video that fails is listed in the
    outcome and in the store; a fault in the settings, sources or store raises before any work.
    """
    if not (deadline > 0 and commit_every >= 0):
        raise RecipeError("deadline must be above 0 seconds, and commit_every at least 0")
    if any(count is not None and count < 1 for count in (worker_cores, max_workers)):
        raise RecipeError("worker_cores and max_workers must be at least 1")
    times = start_column, end_column, duration_column, duration, time_unit, whole_files
    corpus, began = (videos, Columns(id_column, *times), same_footage, shard), time.monotonic()
    with importable(recipe):
        with ticking("Planning", LINE_SECONDS):
            plan = plan_run(source, store, recipe, settings, only, redo, *corpus, say=say)
        planning = time.monotonic() - began
        if plan.tasks or plan.missing or plan.unread:
            say(*plan.understood)
        for notice in plan.notices:
            log.warning(notice)
        stages, reading = (
            plan.recipe.among(plan.running),
            (plan.recipe.frames, plan.recipe.optimize),
        )
        address = folder_at(store).address
        job = Job(address, new_job(), stages, *reading, plan.proposal, deadline, commit_every)
        start = partial(_start, device, ray, worker_cores, max_workers)
        outcome = _run(job, plan, Shard(*shard), start, verbose)
    outcome.spent["planning"], outcome.seconds = planning, time.monotonic() - began
    return outcome


def _run(job: Job, plan: Plan, shard: Shard, start: Start, verbose: bool) -> Outcome:
    folder = folder_at(job.store)
    outcome = Outcome(0, plan.complete, {id: cause for id, _, cause in plan.missing} | plan.unread)
    with ExitStack() as stack:
        # The store changes only once the networks have loaded, so a bad checkpoint costs nothing.
        began = time.monotonic()
        runner, where = start(stack, job, plan) if plan.tasks else (None, "")
        outcome.spent = {"loading": time.monotonic() - began} if runner else {}
        if not plan.provisional:
            adopt(folder, plan.proposal)
        writer = Writer(folder, plan.proposal, job.name)
        _update_tables(writer, plan)
        if runner:
            with deferred_signals() as stop, closing(runner):
                with closing(Progress(len(plan.tasks), verbose)) as progress:
                    for report in runner.run(plan.tasks, stop):
                        if report.device not in where and report.device not in progress.devices:
                            say(f"A worker runs on {report.device}")
                        progress.update(report)
                outcome.failures |= progress.failures
                outcome.spent |= progress.spent
                outcome.device = " and ".join(progress.devices) or where
                outcome.extracted = sum(
                    task.entry.id not in outcome.failures for task in plan.tasks
                )
    _learn_hashes(writer, plan.unhashed)
    settle(folder, job.name, writer.run, shard.has)
    if plan.provisional and any(
        Catalogue(folder).specs.get(s.name) != s for s in plan.proposal.specs
    ):
        log.warning("The new settings gave no result, so the store keeps those that it had.")
    return outcome


def _start(
    device: str | None,
    ray: str | None,
    cores: int | None,
    max_workers: int | None,
    stack: ExitStack,
    job: Job,
    plan: Plan,
) -> tuple[LocalRunner | RayRunner, str]:
    """A runner with its networks loaded, and where it runs."""
    say(describe_work(plan))
    most = min(len(plan.tasks), max_workers or len(plan.tasks))
    with ticking("Starting"):
        if not ray and device in (None, "cuda") and most > 1 and _several_gpus(job):
            ray = "local"
        where = f"Ray ({ray})" if ray else describe_device(job, device)
    models = describe_models(job)
    say(f"Running on {where}" + f"; loading {models}" * bool(models))
    with ticking("Loading"):
        if not ray:
            return stack.enter_context(closing(LocalRunner(job, device))), where
        from .runners.ray_session import ray_session

        stack.enter_context(ray_session(ray))
        from .runners.ray_actors import RayRunner

        runner = RayRunner(job, device, cores, most, ray == "local")
        return stack.enter_context(closing(runner)), where


def _several_gpus(job: Job) -> bool:
    if not job.networks:
        return False
    from ..extractors.runtime.cards import card_count

    return card_count() > 1


def _update_tables(writer: Writer, plan: Plan) -> None:
    """Tell the store what planning found out: its videos, where they are, and which are missing."""
    for entries in plan.arriving, plan.relisted:
        writer.enlist([(entry.id, source_of(entry)) for entry in entries])
    for task in plan.relocated:
        assert task.footage is not None
        writer.locate(task.entry.id, task.footage, source_of(task.entry), task.files)
    for id, stage, cause in plan.missing:
        assert stage
        writer.fail(id, stage, cause)
    for id, stage, _ in plan.recovered:
        writer.clear(id, stage)
    writer.commit()


def _learn_hashes(writer: Writer, tasks: Sequence[Task], block: int = 1000) -> None:
    """Read once the files of a store of format 1, so that their copies are known from now on."""

    def read(task: Task) -> Fingerprint | None:
        with suppress(ManifestError):
            content, [stat] = content_of(task.entry.path), etags([task.entry])
            if not isinstance(stat, str) and stat.etag == task.files.etag:
                return fingerprint(task.entry, stat, content)
        return None

    if tasks:
        log.warning("Reading %s videos once, to record their hashes.", f"{len(tasks):,}")
    for start in range(0, len(tasks), block):
        some = tasks[start : start + block]
        for task, files in zip(some, map_files(read, some), strict=True):
            if files and task.footage is not None:
                writer.locate(task.entry.id, task.footage, source_of(task.entry), files)
        writer.commit()
