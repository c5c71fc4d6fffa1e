"""Workers as Ray actors: one a GPU, or one for every few cores of a node without."""

import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import cloudpickle
from ray.exceptions import RayActorError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...extractors.errors import ModelError
from ...pipeline.errors import RecipeError, cause_of
from ...pipeline.execution.worker import Job, Report, Worker
from ...pipeline.planning.differences import digests
from ...pipeline.planning.plan import Task
from ...redaction import redact
from ...store.errors import StoreError
from ...store.format.spec import FRAMES
from ...store.writer import Writer
from .ledger import STRIKES, Ledger

log = logging.getLogger(__name__)

CPU_WORKER_CORES = 8
SURVEY_SECONDS = 2


class Placement(NamedTuple):
    """The place of one worker in the cluster."""

    node: str
    number: int
    cores: int
    gpus: int


def placements(
    nodes: Sequence[Mapping[str, Any]], device: str | None, cores: int | None
) -> list[Placement]:
    """Divide the living nodes among workers. `cores` is what a CPU worker should get."""
    found = []
    for node in (node for node in nodes if node["Alive"]):
        cpus, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        if gpus and device != "cpu":
            found += [Placement(node["NodeID"], i, cpus // gpus, 1) for i in range(gpus)]
        elif cpus and device in (None, "cpu"):
            count = max(1, cpus // (cores or CPU_WORKER_CORES))
            found += [Placement(node["NodeID"], i, cpus // count, 0) for i in range(count)]
    return found


class Actor:
    def start(
        self, pickled: bytes, placement: Placement, folder: Path, imports: list[str]
    ) -> Report:
        with suppress(OSError):
            os.chdir(folder)  # settings may name files relative to the driver's folder
        sys.path += [path for path in imports if path not in sys.path]
        try:
            job: Job = cloudpickle.loads(pickled)
        except Exception as error:
            raise ModelError(f"this node cannot load the stages: {cause_of(error)}") from error
        for spec in (spec for spec in job.proposal.specs if spec.name in job.stages):
            if not spec.weights.items() <= digests(job.stages[spec.name]).items():
                raise ModelError(f"this node's weights for {spec.name} differ from the driver's")
        self._worker = Worker(job, "cuda" if placement.gpus else "cpu", max(placement.cores, 1))
        return Report(room=1)

    def turn(self, tasks: list[Task], commit: bool) -> Report:
        return self._worker.turn(tasks, commit)

    def fold(self) -> None:
        self._worker.fold()


class RayRunner:
    def __init__(self, job: Job, device: str | None, cores: int | None) -> None:
        """Returns once one worker has loaded its networks; the others join as they are ready."""
        if device not in (None, "cpu", "cuda"):
            raise RecipeError(f"with Ray the device is cpu or cuda, not {device}")
        self._job, self._device, self._cores = job, device, cores
        try:
            self._pickled = cloudpickle.dumps(job)  # classes of a script or notebook go by value
        except Exception as error:
            raise RecipeError(
                f"a stage cannot be sent to Ray's workers ({cause_of(error)}). Let its class refer "
                "to no open file, lock or the like: make those in setup"
            ) from error
        self._actors: dict[Placement, Any] = {}
        self._calls: dict[Any, Placement] = {}  # at most one an actor
        self._idle: dict[Placement, int] = {}  # with their room
        self._losses: Counter[Placement] = Counter()  # in a row, with no video committed between
        self._ledger = Ledger([])
        self._surveyed, self._heard = -float("inf"), time.monotonic()
        while not self._idle:
            self._collect()

    def run(self, tasks: Sequence[Task], stop: Sequence[int]) -> Iterator[Report]:
        """Yield videos as they finish, until all have or `stop` is no longer empty."""
        ledger = self._ledger = Ledger(tasks)
        while ledger.left and not stop:
            for placement, room in list(self._idle.items()):
                dealt = ledger.deal(placement, room, len(self._actors))
                if ledger.holds(placement):
                    self._call(placement, dealt, commit=not ledger.has_unfinished(placement))
            yield self._collect()
        unsaved = set(self._actors)
        while any(map(ledger.holds, self._actors)):
            for placement in list(self._idle):
                if placement in unsaved and ledger.holds(placement):
                    unsaved.remove(placement)
                    self._call(placement, [], commit=True)
                else:
                    ledger.lose(placement, blame=False)
            yield self._collect(survey=False)
        if folds := [self._actors[placement].fold.remote() for placement in self._idle if not stop]:
            ray.wait(folds, num_returns=len(folds))  # the driver does whatever one leaves

    def close(self) -> None:
        while self._actors:
            ray.kill(self._actors.popitem()[1])  # its decoders end when their sockets close

    def _call(self, placement: Placement, tasks: list[Task], commit: bool) -> None:
        del self._idle[placement]
        self._calls[self._actors[placement].turn.remote(tasks, commit)] = placement

    def _collect(self, survey: bool = True) -> Report:
        """Wait briefly for the workers' reports, and enter them in the ledger."""
        if survey and time.monotonic() - self._surveyed > SURVEY_SECONDS:
            self._survey()
        if not self._calls:
            time.sleep(0.2)
            return Report()
        ray.wait(list(self._calls), timeout=0.2)
        news = Report()
        for call in ray.wait(list(self._calls), num_returns=len(self._calls), timeout=0)[0]:
            placement, self._heard = self._calls.pop(call), time.monotonic()
            try:
                report = ray.get(call)
            except RayError as error:
                news.finished |= self._bury(placement, error)
                continue
            self._ledger.record(placement, report)
            self._idle[placement] = report.room
            news.finished |= report.finished
            news.tracebacks |= report.tracebacks
            if report.committed:
                del self._losses[placement]
        return news

    def _survey(self) -> None:
        """Start a worker wherever there is room for one, as on nodes that have just joined."""
        self._surveyed = time.monotonic()
        found = placements(ray.nodes(), self._device, self._cores)
        usable = [placement for placement in found if self._losses[placement] < 3 * STRIKES]
        if found and not usable:
            raise ModelError(f"no worker of the cluster can run: {self._last_error}")
        if self._surveyed - self._heard > 60:
            log.warning("Waiting for a worker; the cluster has room for %d.", len(usable))
            self._heard = self._surveyed
        for placement in set(usable) - self._actors.keys():
            self._actors[placement] = (
                ray.remote(Actor)
                .options(
                    num_cpus=placement.cores,
                    num_gpus=placement.gpus,
                    scheduling_strategy=NodeAffinitySchedulingStrategy(placement.node, soft=False),
                    runtime_env={"env_vars": {"OMP_NUM_THREADS": str(max(placement.cores, 1))}},
                )
                .remote()
            )
            given = (
                self._pickled,
                placement,
                Path.cwd(),
                [str(Path(p).absolute()) for p in sys.path],
            )
            self._calls[self._actors[placement].start.remote(*given)] = placement

    def _bury(self, placement: Placement, error: RayError) -> dict[str, str | None]:
        """Take back the tasks of a worker that died or raised, and list any that keep killing."""
        ray.kill(self._actors.pop(placement))
        cause = error.cause if isinstance(error, RayTaskError) else error
        self._last_error = cause
        log.warning("Lost a worker on node %s: %s", placement.node[:8], redact(str(cause)).strip())
        # Its own set-up or its disk is at fault: another try there would end the same way.
        at_fault = isinstance(cause, ModelError | StoreError | OSError)
        self._losses[placement] += 3 * STRIKES if at_fault else 1
        self._surveyed = -float("inf")
        node_lives = any(node["NodeID"] == placement.node and node["Alive"] for node in ray.nodes())
        preempted = isinstance(error, RayActorError) and error.preempted
        hopeless = self._ledger.lose(placement, blame=node_lives and not preempted and not at_fault)
        causes: dict[str, str | None] = {}
        for entry, stages in (task[:2] for task in hopeless):
            causes[entry.id] = why = f"{redact(entry.path)}: {STRIKES} workers died on this video"
            writer = Writer(self._job.store, self._job.proposal, self._job.name)
            writer.fail(entry.id, next(iter(stages), FRAMES), why)
            writer.commit()
            del self._losses[placement]
        return causes
