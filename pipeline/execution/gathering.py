"""Collecting what a stage computes for one video, a batch at a time."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...store.format.catalogue import NAME
from ...store.format.encoding import is_finite, storable
from ..errors import VideoError
from ..stage import Arrays
from ..video.timeline import Numbers

KEYS = "_keys"  # in a saved piece: which frames, or which piece of sound, it is for


def checked(stage: str, results: object) -> Arrays:
    return check_finite(stage, as_arrays(stage, results))


def as_arrays(stage: str, results: object, rows: int | None = None, wait: bool = True) -> Arrays:
    """What a stage returned as arrays that a store takes; each of so many `rows`, if given.

    Without `wait`, they are copies, which a GPU fills when it gets that far.
    """
    if not (isinstance(results, Mapping) and results):
        found = "an empty dict" if isinstance(results, Mapping) else type(results).__name__
        raise VideoError(f"compute must return a dict of arrays by name, not {found}")
    arrays = {}
    for key, value in results.items():
        if not (isinstance(key, str) and NAME.fullmatch(key)):
            raise VideoError(
                f"{key!r} cannot name an array: use a letter, then letters, digits and _"
            )
        is_copy = False
        if hasattr(value, "detach"):  # a tensor; NumPy has no bfloat16
            value = value.float() if str(value.dtype) == "torch.bfloat16" else value
            is_copy = value.is_cuda
            value = value.detach().contiguous().to("cpu", non_blocking=is_copy and not wait)
        array = storable(name := f"{stage}/{key}", value)
        arrays[key] = array if wait or is_copy else array.copy()
        if rows is not None and len(array) != rows:
            raise VideoError(f"{name} has {len(array)} rows for a batch of {rows}")
    return arrays


def check_finite(stage: str, arrays: Arrays) -> Arrays:
    for key, array in arrays.items():
        if not is_finite(array):
            raise VideoError(f"{stage}/{key} has a value that is not finite")
    return arrays


def _check_alike(known: Mapping[str, NDArray[Any]], new: Mapping[str, NDArray[Any]]) -> None:
    shapes = [{key: array.shape[1:] for key, array in each.items()} for each in (known, new)]
    if known and shapes[0] != shapes[1]:
        raise VideoError(f"its rows were of the shapes {shapes[0]}, and are now {shapes[1]}")


class Rows:
    """A row for each of some frames."""

    def __init__(self, numbers: Numbers) -> None:
        self.numbers = numbers  # ascending
        self.done = np.zeros(len(numbers), bool)
        self._saved = self.done.copy()
        self.arrays: Arrays = {}

    def has(self, number: int) -> bool:
        return bool(self.done[self.numbers.searchsorted(number)])

    def put(self, numbers: Numbers, arrays: Arrays) -> None:
        _check_alike(self.arrays, arrays)
        places = self.numbers.searchsorted(numbers)
        for key, values in arrays.items():
            if key not in self.arrays:
                self.arrays[key] = np.zeros((len(self.numbers), *values.shape[1:]), values.dtype)
            wide = np.result_type(self.arrays[key], values)
            self.arrays[key] = self.arrays[key].astype(wide, copy=False)
            self.arrays[key][places] = values
        self.done[places] = True

    def unsaved(self) -> Iterator[Arrays]:
        if (new := self.done & ~self._saved).any():
            self._saved |= new
            yield {KEYS: self.numbers[new]} | {key: rows[new] for key, rows in self.arrays.items()}

    def restore(self, piece: Arrays) -> None:
        numbers = piece.pop(KEYS)
        if (wanted := np.isin(numbers, self.numbers)).any():
            self.put(numbers[wanted], {key: rows[wanted] for key, rows in piece.items()})
            self._saved |= self.done


def take(sources: list[Rows], numbers: Numbers) -> Arrays:
    """The rows for `numbers`, each of which is in one of the `sources`."""
    sources = [rows for rows in sources if len(rows.numbers)]
    assert all(rows.done.all() for rows in sources)
    known = np.concatenate([rows.numbers for rows in sources])
    if len(sources) == 1 and np.array_equal(known, numbers):
        return sources[0].arrays
    order = np.argsort(known)
    places = order[known.searchsorted(numbers, sorter=order)]
    return {
        key: np.concatenate([s.arrays[key] for s in sources])[places] for key in sources[0].arrays
    }


class Pieces:
    """Any number of rows for each piece of a video's sound."""

    def __init__(self) -> None:
        self._pieces: dict[int, Arrays] = {}
        self._saved: set[int] = set()

    def has(self, number: int) -> bool:
        return number in self._pieces

    def put(self, number: int, arrays: Arrays) -> None:
        _check_alike(next(iter(self._pieces.values()), {}), arrays)
        self._pieces[number] = {key: array.copy() for key, array in arrays.items()}

    def unsaved(self) -> Iterator[Arrays]:
        for number in sorted(self._pieces.keys() - self._saved):
            self._saved.add(number)
            yield {KEYS: np.array(number)} | self._pieces[number]

    def restore(self, piece: Arrays) -> None:
        self._saved.add(number := int(piece.pop(KEYS)))
        self.put(number, piece)

    def joined(self) -> Arrays:
        pieces = [self._pieces[number] for number in sorted(self._pieces)]
        # An empty list has no type of its own.
        columns = {
            key: [p[key] for p in pieces if len(p[key])] or [rows]
            for key, rows in pieces[0].items()
        }
        return {key: np.concatenate(parts) for key, parts in columns.items()}


class Windows:
    """Holds a video's frames while a window needs them. Frames come in order."""

    def __init__(self, centres: Numbers, windows: Numbers) -> None:
        self._centres, self._windows = centres.tolist(), windows.tolist()  # ascending
        self._next = 0
        self._frames: dict[int, Any] = {}

    def wants(self, number: int) -> bool:
        return self._next < len(self._windows) and number >= self._windows[self._next][0]

    def add(self, number: int, frame: Any) -> list[tuple[int, list[Any]]]:
        """The windows that this frame completes, each with its centre."""
        self._frames[number], ready = frame, []
        while self._next < len(self._windows) and self._windows[self._next][-1] <= number:
            frames = [self._frames[each] for each in self._windows[self._next]]
            ready.append((self._centres[self._next], frames))
            self._next += 1
        self._frames = {each: held for each, held in self._frames.items() if self.wants(each)}
        return ready


class Runs:
    """Holds a video's frames until they make up a run. Frames come in order."""

    def __init__(self, rows: Rows, length: int) -> None:
        runs = (slice(first, first + length) for first in range(0, len(rows.numbers), length))
        self._runs = deque(rows.numbers[run] for run in runs if not rows.done[run].all())
        self.frames: dict[int, Any] = {}
        self.size = 0, 0  # of the frames as they were decoded

    @property
    def complete(self) -> Numbers | None:
        """The numbers of the next run, if all its frames are here."""
        return self._runs[0] if self._runs and self._runs[0][-1] in self.frames else None

    def pop(self) -> list[Any]:
        return [self.frames.pop(number) for number in self._runs.popleft().tolist()]
