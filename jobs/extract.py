"""`vidgraph.extract`: plan a run, start a runner, and see it through."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from ..manifests.contents import content_of
from ..manifests.corpus import read_corpus
from ..manifests.errors import ManifestError
from ..manifests.etags import etags
from ..manifests.locations import map_files
from ..pipeline.errors import RecipeError
from ..pipeline.execution.worker import Job
from ..pipeline.planning.footage import fingerprint, source_of
from ..pipeline.planning.kinds import importable
from ..pipeline.planning.plan import Plan, Shard, Task, make_plan
from ..pipeline.planning.recipe import RecipeSource, load_recipe, stage_names
from ..store.errors import ChangedError
from ..store.format.catalogue import Catalogue, check_target
from ..store.format.files import folder_at
from ..store.format.listing import committed_so_far
from ..store.format.parts import VIDEOS
from ..store.format.snapshot import Snapshot
from ..store.format.spec import FRAMES, Fingerprint
from ..store.writer import Writer, adopt, new_job, settle
from .interrupts import deferred_signals
from .runners.local import LocalRunner

if TYPE_CHECKING:
    from .runners.ray_actors import RayRunner

log = logging.getLogger(__name__)

Location = str | os.PathLike[str]
Start = Callable[[ExitStack, Job, Plan], "LocalRunner | RayRunner"]


@dataclass
class Outcome:
    extracted: int = 0
    complete: int = 0  # videos that the store already had
    failures: dict[str, str] = field(default_factory=dict)  # id: cause


def extract(
    source: Location | Sequence[Location],
    store: Location,
    recipe: RecipeSource | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    only: str | Collection[str] = (),
    redo: str | Collection[str] = (),
    videos: Location | None = None,
    id_column: str | None = None,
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
    with importable(recipe):
        corpus = videos, id_column, same_footage, shard
        plan = plan_run(source, store, recipe, settings, only, redo, *corpus)
        for notice in plan.notices:
            log.warning(notice)
        stages, reading = (
            plan.recipe.among(plan.running),
            (plan.recipe.frames, plan.recipe.optimize),
        )
        address = folder_at(store).address
        job = Job(address, new_job(), stages, *reading, plan.proposal, deadline, commit_every)
        start = partial(_start, device, ray, worker_cores, max_workers)
        return _run(job, plan, Shard(*shard), start, verbose)


def _run(job: Job, plan: Plan, shard: Shard, start: Start, verbose: bool) -> Outcome:
    folder = folder_at(job.store)
    outcome = Outcome(0, plan.complete, {id: cause for id, _, cause in plan.missing})
    with ExitStack() as stack:
        # The store changes only once the networks have loaded, so a bad checkpoint costs nothing.
        runner = start(stack, job, plan) if plan.tasks else None
        if not plan.provisional:
            adopt(folder, plan.proposal)
        writer = Writer(folder, plan.proposal, job.name)
        _update_tables(writer, plan)
        if runner:
            from .progress import Progress

            with deferred_signals() as stop, closing(runner):
                with closing(Progress(len(plan.tasks), verbose)) as progress:
                    for report in runner.run(plan.tasks, stop):
                        progress.update(report)
                outcome.failures |= progress.failures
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


def plan_run(
    source: Location | Sequence[Location],
    store: Location,
    recipe: RecipeSource | None = None,
    settings: Mapping[str, Any] | None = None,
    only: str | Collection[str] = (),
    redo: str | Collection[str] = (),
    videos: Location | None = None,
    id_column: str | None = None,
    same_footage: bool = False,
    shard: tuple[int, int] = (0, 1),
    fetch_weights: bool = True,
) -> Plan:
    sources = [str(source)] if isinstance(source, str | os.PathLike) else list(map(str, source))
    folder = folder_at(store)
    # Videos are listed after the stages, so until then the store's recipe may be half written.
    is_set_up = check_target(folder) and committed_so_far(folder, [VIDEOS, FRAMES])
    catalogue = Catalogue(folder, may_be_new=True)
    if not (sources or catalogue.version):
        raise RecipeError(f"name a source: there is no store at {folder.url} to take videos from")
    asked = load_recipe(recipe, settings, only, catalogue.specs, inherit=bool(is_set_up))
    corpus = read_corpus(sources, str(videos) if videos else None, id_column) if sources else None
    for _ in range(4):  # other tasks of an array may be folding what this one is about to read
        with suppress(FileNotFoundError):
            snapshot = Snapshot(folder, may_be_new=True)
            options = stage_names(redo), Shard(*shard), same_footage, fetch_weights
            return make_plan(corpus, asked, snapshot, *options)
    raise ChangedError(f"the parts of {folder.url} keep being removed while they are read")


def _start(
    device: str | None,
    ray: str | None,
    cores: int | None,
    max_workers: int | None,
    stack: ExitStack,
    job: Job,
    plan: Plan,
) -> LocalRunner | RayRunner:
    most = min(len(plan.tasks), max_workers or len(plan.tasks))
    if not ray and device in (None, "cuda") and most > 1 and _several_gpus(job):
        ray = "local"
    if not ray:
        return stack.enter_context(closing(LocalRunner(job, device)))
    from .runners.ray_session import ray_session

    stack.enter_context(ray_session(ray))
    from .runners.ray_actors import RayRunner

    return stack.enter_context(closing(RayRunner(job, device, cores, most, ray == "local")))


def _several_gpus(job: Job) -> bool:
    if not job.networks:
        return False
    import torch

    return torch.cuda.device_count() > 1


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
