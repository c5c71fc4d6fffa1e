"""Dealing videos to workers on a Ray cluster, which come and go."""

import logging
import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError, RayError, RayTaskError

from ...extractors.errors import ModelError
from ...pipeline.errors import RecipeError, cause_of
from ...pipeline.execution.job import Job, Report
from ...pipeline.planning.plan import Task
from ...redaction import redact
from ...store.errors import OutageError, StoreError
from ...store.format.outages import riding_out
from ...store.format.spec import FRAMES
from ...store.writer import Writer
from .ledger import STRIKES, Ledger
from .placement import Sizing
from .ray_pool import REST_SECONDS, Member, Pool, living_nodes

log = logging.getLogger(__name__)

BACKLOG_SECONDS = 120  # with less work left, a new node would come too late
STOP_SECONDS = 90  # for workers to commit after a signal; the templates warn 120 s ahead


class RayRunner:
    def __init__(
        self, job: Job, device: str | None, cores: int | None, max_workers: int, is_private: bool
    ) -> None:
        """Returns once one worker has loaded its networks; the others join as they are ready."""
        if device not in (None, "cpu", "cuda"):
            raise RecipeError(f"with Ray the device is cpu or cuda, not {device}")
        try:
            self._pickled = cloudpickle.dumps(job)  # classes of a script or notebook go by value
        except Exception as error:
            raise RecipeError(
                f"a stage cannot be sent to Ray's workers ({cause_of(error)}). Let its class refer "
                "to no open file, lock or the like: make those in setup"
            ) from error
        self._job, self._most = job, max_workers
        self._pool = Pool(Sizing(device or (None if job.networks else "cpu"), cores), is_private)
        self._calls: dict[Member, Any] = {}  # at most one each
        self._idle: dict[Member, int] = {}  # with their room
        self._ledger, self._warned = Ledger([]), time.monotonic()
        self._patience = ExitStack()
        try:
            while not self._idle:
                self._grow(self._most, ask=not self._pool.placed)
                self._collect()
        except BaseException:
            self.close()
            raise
        self._patience.enter_context(riding_out(job.store))

    def run(self, tasks: Sequence[Task], stop: Sequence[int]) -> Iterator[Report]:
        """Yield videos as they finish, until all have or `stop` is no longer empty."""
        self._patience.enter_context(riding_out(self._job.store, stop))
        ledger, pool, began = Ledger(tasks), self._pool, time.monotonic()
        self._ledger, finished = ledger, 0
        while ledger.left and not stop:
            workers = len(pool.placed)
            for member, room in list(self._idle.items()):
                dealt = ledger.deal(member, room, workers)
                if ledger.holds(member):
                    commit = not ledger.has_unfinished(member)
                    self._call(member, member.actor.turn.remote(dealt, commit))
                else:
                    self._call(member, member.actor.fold.remote())
            backlog = ledger.waiting * (time.monotonic() - began) / (finished + 1)
            wanted = min(self._most, sum(map(ledger.holds, pool.members)) + ledger.waiting)
            self._grow(wanted, ask=not workers or backlog > BACKLOG_SECONDS)
            finished += len((news := self._collect()).finished)
            yield news
        yield from self._wind_up(stop)

    def _wind_up(self, stop: Sequence[int]) -> Iterator[Report]:
        """Have each worker fold its commits, or after a signal only commit what it has."""
        ledger, pool = self._ledger, self._pool
        for member in [member for member in pool.members if not ledger.knows(member)]:
            pool.release(member)
        saved, until = set(), math.inf
        while pool.members:
            if stop:
                until = min(until, time.monotonic() + STOP_SECONDS)
                if not any(map(ledger.holds, pool.members)):
                    return
            if time.monotonic() > until:
                raise OutageError(f"some workers did not commit within {STOP_SECONDS} s")
            for member in list(self._idle):
                if not stop:
                    self._call(member, member.actor.fold.remote())
                elif ledger.holds(member) and member not in saved:
                    saved.add(member)
                    self._call(member, member.actor.turn.remote([], True))
                else:
                    ledger.lose(member, blame=False)
            yield self._collect()

    def close(self) -> None:
        self._patience.close()
        while self._pool.members:
            self._pool.release(self._pool.members[-1])

    def _grow(self, wanted: int, ask: bool) -> None:
        for member in self._pool.grow(wanted, ask):
            self._calls[member] = member.actor.node.remote()
        if self._pool.placed:
            self._warned = time.monotonic()
        elif time.monotonic() - self._warned > 60:
            self._warned = time.monotonic()
            log.warning("Waiting for the cluster to have room for a worker: see `ray status`.")

    def _call(self, member: Member, call: Any) -> None:
        del self._idle[member]
        self._calls[member] = call

    def _collect(self) -> Report:
        """Wait briefly for the workers' answers, and enter their reports in the ledger."""
        members = set(self._pool.members)
        self._idle = {member: room for member, room in self._idle.items() if member in members}
        self._calls = {member: call for member, call in self._calls.items() if member in members}
        callers, news = {call: member for member, call in self._calls.items()}, Report()
        if not callers:
            time.sleep(0.2)
            return news
        ray.wait(list(callers), timeout=0.2)
        for call in ray.wait(list(callers), num_returns=len(callers), timeout=0)[0]:
            del self._calls[member := callers[call]]
            try:
                answer = ray.get(call)
            except RayError as error:
                news.finished |= self._bury(member, error)
                continue
            if isinstance(answer, Report):
                self._ledger.record(member, answer)
                self._idle[member] = answer.room
                news.add(answer)
                news.progress |= answer.progress
                news.device = answer.device or news.device
                if answer.committed:
                    self._pool.credit(member)
            elif member.is_placed:  # it has folded, and others can use its resources
                self._pool.release(member)
            elif self._pool.admit(member, answer):
                imports = [str(Path(path).absolute()) for path in sys.path]
                given = self._pickled, member.placement, Path.cwd(), imports
                self._calls[member] = member.actor.start.remote(*given)
        return news

    def _bury(self, member: Member, error: RayError) -> dict[str, str | None]:
        """Take back the tasks of a worker that died or raised, and list any that keep killing."""
        cause = error.cause if isinstance(error, RayTaskError) else error
        node = member.placement.node
        log.warning("Lost a worker on node %s: %s", (node or "?")[:8], redact(str(cause)).strip())
        # Its own set-up or its disk is at fault: another try there would end the same way.
        at_fault = isinstance(cause, ModelError | StoreError | OSError)
        rest = REST_SECONDS if isinstance(cause, OutageError) else math.inf if at_fault else 0
        self._pool.lose(member, cause, rest)
        node_lives = any(each.id == node for each in living_nodes())
        preempted = isinstance(error, RayActorError) and error.preempted
        hopeless = self._ledger.lose(member, blame=node_lives and not preempted and not at_fault)
        causes: dict[str, str | None] = {}
        for entry, stages in (task[:2] for task in hopeless):
            causes[entry.id] = why = f"{redact(entry.path)}: {STRIKES} workers died on this video"
            writer = Writer(self._job.store, self._job.proposal, self._job.name)
            writer.fail(entry.id, next(iter(stages), FRAMES), why)
            writer.commit()
            self._pool.credit(member)
        return causes
