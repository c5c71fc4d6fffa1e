"""`vidgraph.Dataset`: a store as a PyTorch data set."""

from __future__ import annotations

import difflib
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..display import Displayed
from ..errors import ChangedError, StoreError
from ..format.files import Url
from ..format.snapshot import Snapshot, keys_of, positions
from ..reader import Store
from ..selecting import left_out_notice, select
from .arranging import DERIVED, Arrangement, Pending
from .buffers import LARGE, allocate

Item = dict[str, Any]


class Dataset(Displayed, torch.utils.data.Dataset[Item]):
    """Item i is a dict with a tensor for each name in `arrays`, of the video `ids[i]`.

    `arrays` are stored arrays, those of `arranging.DERIVED`, or "id" for the id as text. `ids` may
    repeat; the default is every video that has these arrays, sorted, and `left_out` counts the
    others. `top` keeps the best n slots. `clips` turns (T, N, ...) into (K, L, N, ...), with a slot
    following one object through a clip.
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
        needed = [stored for n in self.arrays if n != "id" for stored in DERIVED.get(n, [n])]
        if top is not None or clips:
            needed += ["frames/index", "objects/valid", *["tracks/slots"] * clips]
        needed = list(dict.fromkeys(needed))
        self._check_names(needed)
        self.ids, self.left_out = select(store, needed, ids)
        if self.left_out:
            warnings.warn(left_out_notice(store, self.left_out, needed), stacklevel=2)
        store.consult(lambda snapshot: self._locate(snapshot, needed))
        if top is not None:
            slots = store[self.ids[0]].shape("objects/valid")[1]
            if not 1 <= top <= slots:
                raise StoreError(f"top={top}, but {store.url} has {slots} slots a frame")
        self._top = top
        self._clip_length = int(store.stages["tracks"].settings["clip_length"]) if clips else None

    def _check_names(self, names: list[str]) -> None:
        store = self.store
        for name in names:
            stage, _, short = name.partition("/")
            if not any(short in part.arrays for part in store.snapshot.chosen(stage).parts):
                known = [*store.arrays, *(n for n in DERIVED if n not in self.arrays)]
                near = difflib.get_close_matches(name, known, 1)
                hint = f"Did you mean {near[0]!r}? " if near else ""
                raise StoreError(
                    f"{store.url} has no array {name!r}. {hint}It has {', '.join(store.arrays)}."
                )

    def _locate(self, snapshot: Snapshot, names: list[str]) -> None:
        """Load where each array lies, once, so that the workers need not."""
        videos = positions(snapshot.keys, keys_of(self.ids))
        for name in names:
            stage, _, short = name.partition("/")
            chosen = snapshot.chosen(stage)
            used = [(chosen.parts[number], short) for number in np.unique(chosen.part[videos])]
            snapshot.folder.map(lambda pair: pair[0].extents(pair[1]), used)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"<Dataset {self.store.url}: {len(self):,} videos; {', '.join(self.arrays)}>"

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
                if isinstance(tensor := items[i][name], Tensor):
                    pending.fill(tensor.numpy())

        # Threads keep a disk or a network busy, and copying and checking release the GIL.
        large = sum(getattr(items[0][name], "nbytes", 0) for name in names) >= LARGE
        each(fill, range(len(ids)), threads=4 if large else 1)
        return items


def _tensors(name: str, column: Sequence[Pending]) -> list[Any]:
    """Memory for one array of each item: rows of one padded batch, where they can be stacked.

    No tensor holds text, so that is read at once, as lists.
    """
    first = column[0]
    if first.dtype.kind == "T":
        return [pending.array().tolist() for pending in column]
    alike = all((p.dtype, p.shape[1:]) == (first.dtype, first.shape[1:]) for p in column)
    if len(column) == 1 or not alike or not first.shape:
        return [torch.from_numpy(np.empty(p.shape, p.dtype)) for p in column]
    shape = (len(column), max(p.shape[0] for p in column), *first.shape[1:])
    batch = allocate(name, shape, torch.from_numpy(np.empty(0, first.dtype)).dtype)
    batch.is_batch = True  # type: ignore[attr-defined]
    return [batch[i, : pending.shape[0]] for i, pending in enumerate(column)]
