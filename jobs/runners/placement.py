"""Where workers fit in a cluster that others use too. No Ray in here."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

CPU_WORKER_CORES = 8


class Node(NamedTuple):
    id: str
    cpus: int
    gpus: int
    free_cpus: int
    free_gpus: int


class Placement(NamedTuple):
    """What one worker claims."""

    node: str | None  # None: wherever room is made
    cores: int
    gpus: int


class Sizing(NamedTuple):
    """One worker a GPU, or one for every `cores` of a node without."""

    device: str | None
    cores: int | None

    def shares(self, node: Node) -> list[Placement]:
        """The workers that a node would get if it were idle."""
        if node.gpus and self.device != "cpu":
            return [Placement(node.id, node.cpus // node.gpus, 1)] * node.gpus
        if node.cpus and self.device != "cuda":
            count = max(1, node.cpus // (self.cores or CPU_WORKER_CORES))
            return [Placement(node.id, node.cpus // count, 0)] * count
        return []

    def vacancies(self, nodes: Sequence[Node], ours: Iterable[Placement]) -> list[Placement]:
        """Further workers that can start now, the best first. They shrink to what is free."""
        taken, found = Counter(placement.node for placement in ours), []
        for node in nodes:
            if shares := self.shares(node)[taken[node.id] :]:
                full = shares[0]
                fit = node.free_gpus if full.gpus else -(-node.free_cpus // full.cores)
                if count := min(len(shares), fit):
                    found += [full._replace(cores=min(full.cores, node.free_cpus // count))] * count
        return sorted(found, key=lambda placement: (-placement.gpus, -placement.cores))

    def request(self, nodes: Sequence[Node]) -> Placement:
        """What to queue for: the smallest share of the best kind of node, which any such fits."""
        shares = [share for node in nodes for share in self.shares(node)]
        least = Placement(None, 1, int(self.device == "cuda"))
        best = min(shares, key=lambda share: (-share.gpus, share.cores), default=least)
        return best._replace(node=None)

    def suits(self, granted: Placement, node: Node) -> bool:
        """False if a granted request had better be given back, for the node's own share."""
        if not (shares := self.shares(node)) or shares[0].gpus != granted.gpus:
            return False
        return not 0 < shares[0].cores - granted.cores <= node.free_cpus
