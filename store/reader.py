"""Reading a store: `vidgraph.open`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .display import Displayed
from .errors import ChangedError, NotFoundError, StoreError
from .format.catalogue import Catalogue
from .format.encoding import numpy_dtype
from .format.files import Folder, Url, folder_at
from .format.parts import EMPTY, VIDEOS, Part
from .format.snapshot import Snapshot
from .format.spec import FRAMES, Fingerprint, Source, StageSpec
from .format.version1 import files_of
from .spans import Names, Span, Things, matching, read_spans

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

_ATTEMPTS = 5  # each lost only to a compaction that finished during the one before


def open(url: Url) -> Store:
    """Open the store at a path or an fsspec URL. It shows the videos committed by now."""
    return Store(url)


class Store(Displayed, Mapping[str, "Record"]):
    """The videos of a store, by id. It holds no open file, and may be forked or pickled."""

    _internal = "snapshot", "renew", "consult", "ids_where"
    # A mapping's own comparison would read every array.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, url: Url | Folder | Snapshot) -> None:
        self.snapshot = url if isinstance(url, Snapshot) else Snapshot(folder_at(url))
        self.url = self.snapshot.folder.url
        self._first_keys = self.snapshot.keys[self.snapshot.videos.readable]
        catalogue = self.snapshot.catalogue
        self.stages: dict[str, StageSpec] = catalogue.specs
        self.tables: Mapping[str, NDArray[Any]] = _Tables(catalogue)
        names = {k: v for spec in self.stages.values() for k, v in spec.vocabulary.items()}
        self.labels: list[str] = names.get("labels", [])
        self.predicates: list[str] = names.get("predicates", [])

    def renew(self, stale: Snapshot) -> Snapshot:
        """Look at the store again, because a part that `stale` names is gone."""
        if self.snapshot is stale:
            # Other lineages have other settings and labels than this reader has handed out.
            self.snapshot = Snapshot(stale.folder)
            self.snapshot.catalogue.stages = stale.catalogue.stages
        return self.snapshot

    def consult[T](self, question: Callable[[Snapshot], T]) -> T:
        """Ask the snapshot, and ask a new one if compaction removes a part meanwhile."""
        for _ in range(_ATTEMPTS):
            snapshot = self.snapshot
            try:
                return question(snapshot)
            except FileNotFoundError:
                self.renew(snapshot)
        raise ChangedError(f"the parts of {self.url} keep being removed while they are read")

    def ids_where(self, wanted: Callable[[Snapshot], NDArray[np.bool_]]) -> list[str]:
        """The sorted ids of the videos that a function marks."""

        def question(snapshot: Snapshot) -> list[str]:
            flags = wanted(snapshot)
            named = snapshot.gather(VIDEOS, Part.ids) if flags.any() else []
            return sorted(compress(named, flags.tolist()))

        return self.consult(question)

    def _as_opened(self, snapshot: Snapshot) -> NDArray[np.bool_]:
        if np.array_equal(snapshot.keys, self._first_keys):
            return snapshot.videos.readable
        return snapshot.videos.readable & np.isin(snapshot.keys, self._first_keys)

    @cached_property
    def ids(self) -> list[str]:
        """The videos that have had results. Sorted, so the same however the work was shared out."""
        return self.ids_where(self._as_opened)

    def ids_with(self, *names: str) -> list[str]:
        """Those of `ids` that have all these arrays, or stages."""

        def wanted(snapshot: Snapshot) -> NDArray[np.bool_]:
            return np.all([self._as_opened(snapshot), *map(snapshot.have, names)], axis=0)

        return self.ids_where(wanted)

    @property
    def known(self) -> int:
        """How many videos the store has been given, with those that have no result yet."""
        return len(self.snapshot.keys)

    @cached_property
    def failures(self) -> dict[str, str]:
        """For each video with a stage whose last attempt failed, the cause."""
        causes: dict[str, dict[str, None]] = {}
        for id, _, cause in self.consult(Snapshot.failures):
            causes.setdefault(id, {})[cause] = None
        return {id: "; ".join(each) for id, each in causes.items()}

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
            message = f"{self.url} has no video {id!r}{cause}"
            raise NotFoundError(message, id, lambda: [] if cause else self.ids)
        return record

    def get[T](self, id: object, default: T = None) -> Record | T:  # type: ignore[assignment]
        snapshot = self.snapshot
        video = snapshot.find(id) if isinstance(id, str) else -1
        has_results = video >= 0 and snapshot.videos.digest[video] != EMPTY
        return Record(self, snapshot, str(id), video) if has_results else default

    def __contains__(self, id: object) -> bool:
        return self.get(id) is not None

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __len__(self) -> int:
        return len(self._first_keys)

    def __repr__(self) -> str:
        return f"<Store {self.url}: {len(self):,} videos; {', '.join(self.stages)}>"

    def _ipython_key_completions_(self) -> list[str]:
        return self.ids

    def to_arrow(self, table: str, ids: Iterable[str] | None = None) -> pa.Table:
        """ "detections", "tracks", "relations" or "spans", as the Parquet export writes it.

        It has the rows of `ids`, or of every video that has the table's stage.
        """
        import pyarrow as pa

        from .tabulating import Tabulator, array_for

        array, tabulator = array_for(table), Tabulator(self)
        chosen = self.ids_with(array) if ids is None else [ids] if isinstance(ids, str) else [*ids]
        if not chosen:
            why = f"no video has {array}" if ids is None else "no id was given"
            raise StoreError(f"{self.url} gives no {table}: {why}")
        if ids is None and (lacking := self.known - len(chosen)):
            notice = f"{lacking:,} of {self.known:,} videos are left out, as they lack {array}"
            warnings.warn(notice, stacklevel=2)
        rows = self.snapshot.folder.map(lambda id: tabulator.tables(self[id], [table])[0], chosen)
        return pa.concat_tables(rows).combine_chunks()

    def to_pandas(self, table: str, ids: Iterable[str] | None = None) -> pd.DataFrame:
        """`to_arrow` as a data frame."""
        return self.to_arrow(table, ids).to_pandas()


class Record(Displayed, Mapping[str, NDArray[Any]]):
    """One version of one video: its arrays by full name, read and checked on each access."""

    _internal = "footage", "digest", "fingerprint", "read"

    def __init__(self, store: Store, snapshot: Snapshot, id: str, video: int) -> None:
        self.store, self.id = store, id
        self._snapshot, self._video = snapshot, video

    @property
    def footage(self) -> int:
        return int(self._snapshot.footage[self._video])

    def digest(self, stage: str) -> int:
        """What identifies this version of a stage's arrays; 0 if the video lacks the stage."""
        return int(self._snapshot.chosen(stage).digest[self._video])

    def _short_names(self, stage: str) -> Mapping[str, Any]:
        chosen = self._snapshot.chosen(stage)
        if chosen.digest[self._video] != EMPTY:
            return chosen.parts[chosen.part[self._video]].arrays
        if chosen.parts:
            # Stages are listed late. This one may only seem absent, if this version of the video
            # has been compacted away; then so has one of its inputs, and looking for that raises.
            for name in filter(self.digest, [VIDEOS, *self._snapshot.catalogue.row_inputs(stage)]):
                self._visit(name, lambda part, _: part.confirm())
        return {}

    def _visit[T](self, stage: str, action: Callable[[Part, int], T]) -> T:
        """Act on the stage's row, following it if compaction has moved it."""
        snapshot, video = self._snapshot, self._video
        for _ in range(_ATTEMPTS):
            chosen = snapshot.chosen(stage)
            try:
                return action(chosen.parts[chosen.part[video]], int(chosen.row[video]))
            except FileNotFoundError:
                snapshot = self.store.renew(snapshot)
            video = snapshot.find(self.id)
            now = video >= 0 and (snapshot.footage[video], snapshot.chosen(stage).digest[video])
            if now != (self.footage, self.digest(stage)):
                break
        raise ChangedError(
            f"stage {stage} of {self.id!r} has been replaced or removed since {self.store.url} "
            "was opened. Open the store again."
        )

    def _split(self, name: str) -> tuple[str, str]:
        if name not in self:
            cause = f". It failed: {why}" if (why := self.store.failures.get(self.id)) else ""
            message = f"video {self.id!r} has no {name!r}, only {', '.join(self)}{cause}"
            raise NotFoundError(message, str(name), lambda: [] if cause else sorted(self))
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
        return numpy_dtype(self._short_names(stage)[short].dtype)

    def axes(self, name: str) -> tuple[str, ...]:
        """The names of an array's first axes, such as ("frame", "slot"), as its stage declared."""
        stage, short = self._split(name)
        return self._visit(stage, lambda part, _: part.axes(short))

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

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    def to_arrow(self, table: str) -> pa.Table:
        """This video's rows of `Store.to_arrow`."""
        from .tabulating import Tabulator

        return Tabulator(self.store).tables(self, [table])[0]

    def to_pandas(self, table: str) -> pd.DataFrame:
        """`to_arrow` as a data frame."""
        return self.to_arrow(table).to_pandas()

    @property
    def source(self) -> Source:
        def note(stage: str) -> list[Any]:
            return self._visit(stage, lambda part, row: list(part.notes[row]))

        return Source(*note(VIDEOS)[:4], *(note(FRAMES)[4:] if self.digest(FRAMES) else ()))

    @property
    def fingerprint(self) -> Fingerprint:
        return Fingerprint(
            *self._visit(VIDEOS, lambda part, row: files_of(part)[:-1, row].tolist())
        )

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
        return paste(
            masks[t], boxes[t], size, **self.store.stages["objects"].hints.get("masks", {})
        )

    def spans(
        self,
        *,
        subject: Things = None,
        predicate: Names = None,
        object: Things = None,
        kind: Names = None,
        min_score: float = 0,
    ) -> list[Span]:
        """The video's relations between tracks, with names and times.

        `subject` and `object` take a label or a track's id, and `kind` is "spatial", "motion" or
        "learned". Each filter takes one value or several.
        """
        names = self.store.labels, self.store.predicates
        spans = [span for span in read_spans(self, self.source, *names) if span.score >= min_score]
        return matching(spans, *names, subject, predicate, object, kind)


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

    def __repr__(self) -> str:
        return f"<Tables: {', '.join(self) or 'none'}>"
