"""A worker as a Ray actor."""

import os
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import ray
from ray import cloudpickle

from ...extractors.errors import ModelError
from ...pipeline.errors import cause_of
from ...pipeline.execution.job import Job, Report
from ...pipeline.execution.worker import Worker
from ...pipeline.planning.differences import digests
from ...pipeline.planning.plan import Task
from ...store.format.catalogue import check_target
from ...store.format.outages import riding_out
from .placement import Placement


class Actor:
    def node(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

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
        check_target(job.store)  # a node that cannot reach it must not wait with videos in hand
        self._patience = ExitStack()
        self._patience.enter_context(riding_out(job.store))
        self._worker = Worker(job, "cuda" if placement.gpus else "cpu", max(placement.cores, 1))
        return Report(room=1)

    def turn(self, tasks: list[Task], commit: bool) -> Report:
        return self._worker.turn(tasks, commit)

    def fold(self) -> None:
        self._worker.fold()
