"""What a worker is told, and what it tells."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from ...store.format.spec import StageSpec
from ...store.writer import Proposal
from ..planning.recipe import Stages
from ..stage import AudioStage, PixelStage
from ..stages.frames import FramesSettings


class Job(NamedTuple):
    """All that a worker needs to know, apart from its tasks."""

    store: str
    name: str  # marks its commits in the journal
    stages: Stages  # those that have work
    frames: FramesSettings
    optimize: bool
    proposal: Proposal
    deadline: float  # seconds that a decoder may go without progress, or a network without memory
    commit_every: float  # seconds that a finished video may wait for its commit

    @property
    def specs(self) -> dict[str, StageSpec]:
        return {**self.proposal.replaces, **{spec.name: spec for spec in self.proposal.specs}}

    @property
    def networks(self) -> list[PixelStage | AudioStage]:
        return [s for s in self.stages.values() if isinstance(s, PixelStage | AudioStage)]


@dataclass
class Report:
    """What happened during one turn of a worker."""

    finished: dict[str, str | None] = field(default_factory=dict)  # id: its failure's cause
    tracebacks: dict[str, str] = field(default_factory=dict)  # by id
    committed: list[str] = field(default_factory=list)
    # By stage, and "writing". "decoding" is the time for which the device lacked frames, and
    # "waiting" that for which it lacked tasks. Finishing and writing run beside the rest.
    seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    progress: dict[str, float] = field(default_factory=dict)  # the share done of videos in work
    device: str = ""  # and its precision, in words; empty if no network runs
    room: int = 0  # further tasks that would keep the worker busy

    def add(self, later: "Report") -> None:
        self.finished |= later.finished
        self.tracebacks |= later.tracebacks
        self.committed += later.committed
        for name, seconds in later.seconds.items():
            self.seconds[name] += seconds
