"""Saving what the stages have found in a video so far, and taking it up in a later run."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace

from ...store.format.encoding import as_bytes, canonical, checksum
from ...store.format.spec import FRAMES, StageSpec
from ...store.format.unfinished import Unfinished
from ..stage import Arrays
from .work import Work

Unsaved = tuple[str, str, Arrays]  # a video's id, a key, and a piece


class Resumer:
    def __init__(self, store: str, specs: Mapping[str, StageSpec]) -> None:
        self._pieces, self._specs = Unfinished(store), specs
        self._saved_at: dict[Work, float] = {}  # the videos in progress

    def load(self, work: Work, stage: str) -> Iterator[Arrays]:
        """What earlier runs saved of a stage of this video."""
        if (id := work.task.entry.id) in self._pieces:
            yield from self._pieces.load(id, self._key(work, stage))

    def begin(self, work: Work) -> None:
        self._saved_at[work] = time.monotonic()

    def unsaved(self, after: float) -> list[Unsaved]:
        """The new results of each video that has gone `after` seconds without saving."""
        found = []
        for work, since in self._saved_at.items():
            if time.monotonic() - since >= after:
                for stage, gathered in list(work.gathered.items()):
                    for piece in gathered.unsaved() if stage not in work.failures else ():
                        found.append((work.task.entry.id, self._key(work, stage), piece))
                        self._saved_at[work] = time.monotonic()
        return found

    def save(self, pieces: Iterable[Unsaved]) -> None:
        for piece in pieces:
            self._pieces.save(*piece)

    def end(self, work: Work) -> None:
        self._saved_at.pop(work, None)

    def forget(self, committed: Iterable[str]) -> None:
        self._pieces.drop(committed)

    def _key(self, work: Work, stage: str) -> str:
        """All that a stage's results for a frame depend on."""
        names = [stage, *(name for name in self._specs[stage].needs if name != FRAMES)]
        specs = [asdict(replace(self._specs[name], paths={})) for name in names]
        timeline = work.video.timeline
        times = checksum(as_bytes(timeline.times))
        return canonical([*specs, work.files[2:], work.task.entry[2:4], times, timeline.decoder])
