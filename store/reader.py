"""Reading a store: `vidgraph.open`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from .errors import ChangedError, StoreError
from .format.catalogue import Catalogue
from .format.files import Url, folder_at
from .format.parts import RETRACTED, Part
from .format.snapshot import Snapshot
from .format.spec import FRAMES, Source, StageSpec

T = TypeVar("T")
_ATTEMPTS = 5  # each lost only to a compaction that finished during the one before


def open(url: Url) -> Store:
    """Open the store at a path or an fsspec URL. It shows the videos committed by now."""
    return Store(url)


class Store:
    """The videos of a store, by id. It holds no open file, and may be forked or pickled."""

    def __init__(self, url: Url) -> None:
        self.snapshot = Snapshot(folder_at(url))
        self.url = self.snapshot.folder.url
        self._first_keys = self.snapshot.keys[self.snapshot.chosen(FRAMES).readable]
        catalogue = self.snapshot.catalogue
        self.stages: dict[str, StageSpec] = {n: s.spec for n, s in catalogue.stages.items()}
        self.tables: Mapping[str, NDArray[Any]] = _Tables(catalogue)
        names = {k: v for spec in self.stages.values() for k, v in spec.vocabulary.items()}
        self.labels: list[str] = names.get("labels", [])
        self.predicates: list[str] = names.get("predicates", [])
        self._named: tuple[Snapshot, list[str], list[int]] | None = None

    def renew(self, stale: Snapshot) -> Snapshot:
        """Look at the store again, because a part that `stale` names is gone."""
        if self.snapshot is stale:
            fresh = Snapshot(stale.folder)
            # A replaced stage has other settings and labels than this reader has handed out.
            for name, edition in stale.catalogue.editions.items():
                if fresh.catalogue.editions.get(name) != edition:
                    fresh.catalogue.editions[name] = edition
                    fresh.catalogue.stages[name] = stale.catalogue.stages[name]
            self.snapshot = fresh
        return self.snapshot

    def consult(self, question: Callable[[Snapshot], T]) -> T:
        """Ask the snapshot, and ask a new one if compaction removes a part meanwhile."""
        for _ in range(_ATTEMPTS):
            snapshot = self.snapshot
            try:
                return question(snapshot)
            except FileNotFoundError:
                self.renew(snapshot)
        raise ChangedError(f"the parts of {self.url} keep being removed while they are read")

    def _names(self, snapshot: Snapshot) -> tuple[list[str], list[int]]:
        """The id and the stamp of each video of a snapshot."""
        if self._named is None or self._named[0] is not snapshot:
            self._named = snapshot, snapshot.gather(FRAMES, Part.ids), snapshot.stamps.tolist()
        return self._named[1:]

    @cached_property
    def ids(self) -> list[str]:
        """Sorted, so the same however the work was shared out."""

        def question(snapshot: Snapshot) -> list[str]:
            wanted = snapshot.chosen(FRAMES).readable
            if not np.array_equal(snapshot.keys, self._first_keys):
                wanted &= np.isin(snapshot.keys, self._first_keys)
            return sorted(compress(self._names(snapshot)[0], wanted.tolist()))

        return self.consult(question)

    @cached_property
    def failures(self) -> dict[str, str]:
        """The cause for each video whose last attempt failed."""
        return self.consult(Snapshot.failures)

    def stamps(self, stage: str) -> dict[str, int]:
        """The videos for which a stage can be read, with the stamp of their source."""

        def question(snapshot: Snapshot) -> dict[str, int]:
            declared = snapshot.catalogue.stages.get(stage)
            readable = snapshot.chosen(FRAMES if declared and declared.tables else stage).readable
            return dict(compress(zip(*self._names(snapshot), strict=True), readable.tolist()))

        return self.consult(question)

    def sources(self) -> Mapping[str, Source]:
        return _Sources(self)

    @cached_property
    def arrays(self) -> list[str]:
        """The full name of every array that some video has."""
        parts = ((stage, p) for stage in self.stages for p in self.snapshot.chosen(stage).parts)
        return list(dict.fromkeys(f"{stage}/{name}" for stage, p in parts for name in p.arrays))

    def __getitem__(self, id: str) -> Record:
        if not isinstance(id, str):
            raise KeyError(f"ids are text, not {type(id).__name__}: {id!r}")
        if (record := self.get(id)) is None:
            cause = f": it failed: {self.failures[id]}" if id in self.failures else ""
            raise KeyError(f"{self.url} has no video {id!r}{cause}")
        return record

    def get(self, id: str) -> Record | None:
        snapshot = self.snapshot
        video = snapshot.find(id)
        return Record(self, snapshot, id, video) if video >= 0 else None

    def __contains__(self, id: object) -> bool:
        return isinstance(id, str) and self.snapshot.find(id) >= 0

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self._first_keys)

    def __repr__(self) -> str:
        return f"<Store {self.url}: {len(self):,} videos; {', '.join(self.stages)}>"


class Span(NamedTuple):
    """A relation that holds between two tracks over a run of sampled frames."""

    subject: int  # a value of `tracks/ids`
    predicate: str
    object: int
    first: int  # rows of `frames/index`, both included
    last: int
    score: float
    subject_label: str
    object_label: str
    start: float  # seconds, at `first` and at `last`
    end: float


class Record(Mapping[str, NDArray[Any]]):
    """One version of one video: its arrays by full name, read and checked on each access."""

    def __init__(self, store: Store, snapshot: Snapshot, id: str, video: int) -> None:
        self.store, self.id = store, id
        self._snapshot, self._video = snapshot, video

    @property
    def stamp(self) -> int:
        return int(self._snapshot.stamps[self._video])

    def digest(self, stage: str) -> int:
        """What identifies this version of a stage's arrays; 0 if the video lacks the stage."""
        return int(self._snapshot.chosen(stage).digest[self._video])

    def _short_names(self, stage: str) -> Mapping[str, Any]:
        chosen = self._snapshot.chosen(stage)
        if chosen.digest[self._video] != RETRACTED:
            return chosen.parts[chosen.part[self._video]].arrays
        if chosen.parts:
            # Stages are listed late. This one may only seem absent, if this version of the video
            # has been compacted away; then so has one of its inputs, and looking for that raises.
            for name in filter(self.digest, {FRAMES, *self._snapshot.catalogue.row_inputs(stage)}):
                self._visit(name, lambda part, _: part.confirm())
        return {}

    def _visit(self, stage: str, action: Callable[[Part, int], T]) -> T:
        """Act on the stage's row, following it if compaction has moved it."""
        snapshot, video = self._snapshot, self._video
        for _ in range(_ATTEMPTS):
            chosen = snapshot.chosen(stage)
            try:
                return action(chosen.parts[chosen.part[video]], int(chosen.row[video]))
            except FileNotFoundError:
                snapshot = self.store.renew(snapshot)
            video = snapshot.find(self.id)
            if video < 0 or snapshot.chosen(stage).digest[video] != self.digest(stage):
                break
        raise ChangedError(
            f"stage {stage} of {self.id!r} has been replaced or removed since {self.store.url} "
            "was opened. Open the store again."
        )

    def _split(self, name: str) -> tuple[str, str]:
        if name not in self:
            raise KeyError(f"video {self.id!r} has no {name!r}, only {', '.join(self)}")
        stage, _, short = name.partition("/")
        return stage, short

    def read(self, name: str, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """An array; straight into `out`, if that is contiguous and of its shape and type."""
        stage, short = self._split(name)
        return self._visit(stage, lambda part, row: part.read(short, row, out))

    def shape(self, name: str) -> tuple[int, ...]:
        """An array's shape, without reading it."""
        stage, short = self._split(name)
        return self._visit(stage, lambda part, row: part.shape(short, row))

    def dtype(self, name: str) -> np.dtype[Any]:
        stage, short = self._split(name)
        return np.dtype(self._short_names(stage)[short].dtype)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.read(name)

    def __contains__(self, name: object) -> bool:
        stage, _, short = str(name).partition("/")
        return stage in self.store.stages and short in self._short_names(stage)

    def __iter__(self) -> Iterator[str]:
        return (f"{s}/{name}" for s in self.store.stages for name in self._short_names(s))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Record {self.id!r}: {', '.join(self)}>"

    @property
    def source(self) -> Source:
        return Source(*self._visit(FRAMES, lambda part, row: part.notes[row]))

    @cached_property
    def _mask_inputs(self) -> tuple[NDArray[Any], NDArray[Any], tuple[int, int]]:
        if "objects/masks" not in self:
            raise StoreError(f"video {self.id!r} has no masks: they come from a Mask R-CNN")
        width, height = self["frames/size"].tolist()
        return self["objects/masks"], self["objects/boxes"], (width, height)

    def masks(self, t: int) -> NDArray[np.bool_]:
        """(N, H, W): each slot's mask in sampled frame t, in displayed pixels."""
        from .masks import paste

        masks, boxes, size = self._mask_inputs
        # The two libraries paste half a pixel apart.
        whole_pixels = self.store.stages["objects"].settings.get("model") != "detectron2"
        return paste(masks[t], boxes[t], size, whole_pixels=whole_pixels)

    def spans(self) -> list[Span]:
        """The video's relations between tracks, with names and times."""
        labels = [self.store.labels[label] for label in self["tracks/labels"]]
        times, names = self["frames/time"].tolist(), self.store.predicates
        rows = zip(self["graph/spans"].tolist(), self["graph/span_scores"].tolist(), strict=True)
        return [
            Span(
                s, names[p], o, first, last, score, labels[s], labels[o], times[first], times[last]
            )
            for (s, p, o, first, last), score in rows
        ]


class _Sources(Mapping[str, Source]):
    def __init__(self, store: Store) -> None:
        self._store = store

    def __getitem__(self, id: str) -> Source:
        return self._store[id].source

    def __iter__(self) -> Iterator[str]:
        return iter(self._store)

    def __len__(self) -> int:
        return len(self._store)


class _Tables(Mapping[str, NDArray[Any]]):
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._names = {f"{s}/{n}": (s, n) for s, d in catalogue.stages.items() for n in d.tables}

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._catalogue.table(*self._names[name])

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
