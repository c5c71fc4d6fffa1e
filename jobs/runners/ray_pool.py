"""Getting actors from a Ray cluster, and giving them back.

What is free is claimed node by node. More is asked for with actors that wait in Ray's queue: they
get their turn on a busy cluster, and an autoscaler sees them. `request_resources` would replace
other users' requests, and would keep its nodes running after a driver is killed.
"""

import math
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import ray
from ray._private.client_mode_hook import client_mode_wrap
from ray._private.state import available_resources_per_node
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ...extractors.errors import ModelError
from .actor import Actor
from .ledger import STRIKES
from .placement import Node, Placement, Sizing

SURVEY_SECONDS = 2
CLAIM_SECONDS = 120  # after which another job is taken to have been quicker
REST_SECONDS = 60  # for a node that could not reach the store
LOSSES = 4 * STRIKES  # for each of a node's workers, with no commit between, before it is left out


@dataclass(eq=False)
class Member:
    """One actor of the pool."""

    actor: Any
    placement: Placement
    is_placed: bool = False
    since: float = field(default_factory=time.monotonic)


def living_nodes() -> list[Node]:
    free = client_mode_wrap(available_resources_per_node)()

    def counts(resources: dict[str, float]) -> list[int]:
        return [int(resources.get(kind, 0)) for kind in ("CPU", "GPU")]

    return [
        Node(node["NodeID"], *counts(node["Resources"]), *counts(free.get(node["NodeID"], {})))
        for node in ray.nodes()
        if node["Alive"]
    ]


class Pool:
    def __init__(self, sizing: Sizing, is_private: bool) -> None:
        """A private Ray has one node, and will get no other."""
        self._sizing, self._is_private = sizing, is_private
        self.members: list[Member] = []
        self._losses: Counter[str | None] = Counter()
        self._closed: dict[str | None, float] = {}  # nodes that get no new worker, and until when
        self._last_error: BaseException | None = None
        self._surveyed = -math.inf

    @property
    def placed(self) -> list[Member]:
        return [member for member in self.members if member.is_placed]

    def grow(self, wanted: int, ask: bool) -> list[Member]:
        """New members, for at most `wanted` in all. With `ask`, some may have to wait for room."""
        if (now := time.monotonic()) - self._surveyed < SURVEY_SECONDS:
            return []
        self._surveyed = now
        nodes = [node for node in living_nodes() if self._sizing.shares(node)]
        if self._is_private and not nodes:
            raise ModelError("Ray finds no GPU on this machine. Is `nvidia-smi` working?")
        for node in nodes:
            if self._losses[node.id] >= LOSSES * len(self._sizing.shares(node)):
                self._closed[node.id] = math.inf
        if nodes and not self.placed and all(self._closed.get(n.id) == math.inf for n in nodes):
            raise ModelError(f"no worker of the cluster can run: {self._last_error}")
        usable = [node for node in nodes if self._closed.get(node.id, -math.inf) < now]

        for member in [m for m in self.members if m.placement.node and not m.is_placed]:
            if now - member.since > CLAIM_SECONDS or len(self.placed) >= wanted:
                self.release(member)
        queued = [member for member in self.members if not member.placement.node]
        claims = [member for member in self.members if member.placement.node]
        # What is free does not yet show the claims that are on their way.
        unsettled = {member.placement.node for member in claims if not member.is_placed}
        settled = [node for node in usable if node.id not in unsettled]
        room = max(0, wanted - len(claims))
        new = self._sizing.vacancies(settled, (member.placement for member in claims))[:room]

        # Ray would grant a request on a node that is left out, and no autoscaler would add one.
        asking = ask and not new and not unsettled and len(usable) == len(nodes)
        count = min(room, max(1, len(claims))) if asking else 0  # so a cluster doubles at most
        request = self._sizing.request(nodes)
        kept = [member for member in queued if member.placement == request][:count]
        for member in (member for member in queued if member not in kept):
            self.release(member)
        return [self._claim(placement) for placement in new + [request] * (count - len(kept))]

    def _claim(self, placement: Placement) -> Member:
        node = placement.node
        actor = ray.remote(Actor).options(
            num_cpus=placement.cores,
            num_gpus=placement.gpus,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False) if node else None,
            runtime_env={"env_vars": {"OMP_NUM_THREADS": str(max(placement.cores, 1))}},
        )
        self.members.append(Member(actor.remote(), placement))
        return self.members[-1]

    def admit(self, member: Member, node_id: str) -> bool:
        """Note where a member has come up. False if it is given back, for a better claim."""
        if not member.placement.node:
            node = next((node for node in living_nodes() if node.id == node_id), None)
            if not (node and self._sizing.suits(member.placement, node)):
                self.release(member)
                self._surveyed = time.monotonic()  # until its resources show as free
                return False
        member.placement, member.is_placed = member.placement._replace(node=node_id), True
        return True

    def credit(self, member: Member) -> None:
        """Its node works."""
        del self._losses[member.placement.node]

    def lose(self, member: Member, error: BaseException, rest: float) -> None:
        """Drop a member that failed, and start none on its node for `rest` seconds."""
        self.release(member)
        node, self._last_error, self._surveyed = member.placement.node, error, time.monotonic()
        self._losses[node] += 1
        self._closed[node] = max(self._closed.get(node, 0), time.monotonic() + rest)
        if not (node or self.placed) and self._losses[node] >= LOSSES:
            raise ModelError(f"no worker of the cluster can start: {error}")

    def release(self, member: Member) -> None:
        self.members.remove(member)
        ray.kill(member.actor)  # its decoders end when their sockets close
