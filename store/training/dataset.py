"""`vidgraph.Dataset`: a store as a PyTorch data set."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import ChangedError, StoreError
from ..format.encoding import hash64
from ..format.files import Url
from ..format.snapshot import Snapshot, positions
from ..reader import Store
from .arranging import DERIVED, Arrangement, Pending
from .batches import collate
from .buffers import LARGE, allocate

__all__ = ["Dataset", "collate"]

Item = dict[str, Any]


class Dataset(torch.utils.data.Dataset[Item]):
    """Item i is a dict with a tensor for each name in `arrays`, of the video `ids[i]`.

    `arrays` are stored arrays, those of `arranging.DERIVED`, or "id" for the id as text. `ids` may
    repeat; the default is every video that has not failed, sorted. `top` keeps the best n slots.
    `clips` turns (T, N, ...) into (K, L, N, ...), with a slot following one object through a clip.
    """

    def __init__(
        self,
        url: Url | Store,
        arrays: Sequence[str],
        ids: Iterable[str] | None = None,
        *,
        top: int | None = None,
        clips: bool = False,
    ) -> None:
        self.store = store = url if isinstance(url, Store) else Store(url)
        self.arrays = list(dict.fromkeys([arrays] if isinstance(arrays, str) else arrays))
        if "graph/edge_index" in self.arrays and "graph/num_nodes" not in self.arrays:
            self.arrays.append("graph/num_nodes")
        if ids is None:
            ids = (id for id in store.ids if id not in store.failures)
        self.ids = [ids] if isinstance(ids, str) else list(ids)
        needed = [stored for n in self.arrays if n != "id" for stored in DERIVED.get(n, [n])]
        if top is not None or clips:
            needed += ["frames/index", "objects/valid", *["tracks/slots"] * clips]
        self._check_ids()
        store.consult(lambda snapshot: self._check_arrays(snapshot, list(dict.fromkeys(needed))))
        if top is not None:
            slots = store[self.ids[0]].shape("objects/valid")[1]
            if not 1 <= top <= slots:
                raise StoreError(f"top={top}, but {store.url} has {slots} slots a frame")
        self._top = top
        self._clip_length = int(store.stages["tracks"].settings["clip_length"]) if clips else None

    def _check_ids(self) -> None:
        url, failures = self.store.url, self.store.failures
        if not self.ids:
            raise StoreError(f"the data set would be empty: it has no video of {url}")
        for id in self.ids:
            if not isinstance(id, str):
                raise StoreError(
                    f"ids are text, but {id!r} is {type(id).__name__}. Read the column as text, "
                    "so that an id such as 007 keeps its zeros."
                )
        if failed := [id for id in self.ids if id in failures]:
            raise StoreError(
                f"{_some(failed)} failed in {url}, the first by: {failures[failed[0]]}"
            )

    def _check_arrays(self, snapshot: Snapshot, names: list[str]) -> None:
        """Also loads where each array lies, once, so that the workers need not."""
        videos = positions(snapshot.keys, np.array([hash64(id) for id in self.ids]))
        absent = ~np.append(snapshot.chosen("frames").readable, False)[videos]
        if absent.any():
            raise StoreError(f"{self.store.url} does not have {self._among(absent)}")
        for name in names:
            stage, _, short = name.partition("/")
            chosen = snapshot.chosen(stage)
            holds = np.array([*(short in part.arrays for part in chosen.parts), False])
            if not holds.any():
                known = [*self.store.arrays, *(n for n in DERIVED if n not in self.arrays)]
                near = difflib.get_close_matches(name, known, 1)
                hint = f"Did you mean {near[0]!r}? " if near else ""
                raise StoreError(
                    f"{self.store.url} has no array {name!r}. {hint}"
                    f"It has {', '.join(self.store.arrays)}."
                )
            if (lacking := ~(holds[chosen.part[videos]] & chosen.readable[videos])).any():
                raise StoreError(
                    f"{self.store.url} has no {name} for {self._among(lacking)}. "
                    "Finish extracting, or pass the ids to use."
                )
            used = [(chosen.parts[number], short) for number in np.unique(chosen.part[videos])]
            snapshot.folder.map(lambda pair: pair[0].extents(pair[1]), used)

    def _among(self, flags: np.ndarray) -> str:
        return _some([self.ids[i] for i in np.flatnonzero(flags)])

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> Item:
        return self._items([self.ids[index]])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Item]:
        """What a DataLoader calls. The items are views of one batch, which `collate` then takes."""
        if type(self).__getitem__ is not Dataset.__getitem__:  # a subclass must not be passed by
            return [self[index] for index in indices]
        return self._items([self.ids[index] for index in indices])

    def _items(self, ids: list[str]) -> list[Item]:
        try:
            try:
                return self._read(ids)
            except ChangedError:  # extracted again and compacted: take the new version, whole
                return self._read(ids)
        except KeyError as error:
            raise ChangedError(f"the store has changed under this Dataset: {error}") from None

    def _read(self, ids: list[str]) -> list[Item]:
        names, each = [n for n in self.arrays if n != "id"], self.store.snapshot.folder.map

        def prepare(id: str) -> list[Pending]:
            arrangement = Arrangement(self.store[id], self._top, self._clip_length)
            return [arrangement.pending(name) for name in names]

        items: list[Item] = [{"id": id} if "id" in self.arrays else {} for id in ids]
        prepared = each(prepare, ids)
        for name, column in zip(names, zip(*prepared, strict=True), strict=True):
            for item, tensor in zip(items, _tensors(name, column), strict=True):
                item[name] = tensor

        def fill(i: int) -> None:
            for name, pending in zip(names, prepared[i], strict=True):
                pending.fill(items[i][name].numpy())

        # Threads keep a disk or a network busy, and copying and checking release the GIL.
        large = sum(items[0][name].nbytes for name in names) >= LARGE
        each(fill, range(len(ids)), threads=4 if large else 1)
        return items


def _tensors(name: str, column: Sequence[Pending]) -> list[Tensor]:
    """Memory for one array of each item: rows of one padded batch, where they can be stacked."""
    first = column[0]
    alike = all((p.dtype, p.shape[1:]) == (first.dtype, first.shape[1:]) for p in column)
    if len(column) == 1 or not alike or not first.shape:
        return [torch.from_numpy(np.empty(p.shape, p.dtype)) for p in column]
    shape = (len(column), max(p.shape[0] for p in column), *first.shape[1:])
    batch = allocate(name, shape, torch.from_numpy(np.empty(0, first.dtype)).dtype)
    batch.is_batch = True  # type: ignore[attr-defined]
    return [batch[i, : pending.shape[0]] for i, pending in enumerate(column)]


def _some(ids: list[str]) -> str:
    ids = list(dict.fromkeys(ids))
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return f"video{'s' * (len(ids) > 1)} {', '.join(map(repr, ids[:5]))}{more}"
