"""Pairs annotation rows with their videos' arrays, read through `vidgraph.Dataset`."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader

import vidgraph
from vidgraph.store.matcher import match_ids

from .annotations import AnnotationError, Reader, Row
from .options import Options


@dataclass
class Batch:
    numbers: list[int]  # positions in `Samples.rows`
    rows: list[Row]
    video: dict[str, Tensor]  # as `vidgraph.collate` gives it, on the device

    @property
    def texts(self) -> list[str]:
        return [row.text for row in self.rows]


class Samples:
    """The rows of some annotation files. `layout` holds `vidgraph.Dataset`'s keywords."""

    def __init__(
        self,
        options: Options,
        rows: list[Row],
        layout: dict[str, Any],
        shuffle_videos: bool = False,
    ) -> None:
        names = dict.fromkeys(row.video for row in rows)
        store = vidgraph.open(options.store)
        matched = zip(names, match_ids(store, names), strict=True)
        ids = {name: id for name, id in matched if id in store and id not in store.failures}
        if missing := [name for name in names if name not in ids]:
            problem = (
                f"{options.store} lacks {len(missing)} of the {len(names)} annotated videos, "
                f"such as {missing[0]}"
            )
            if not ids:
                raise AnnotationError(problem)
            if not options.skip_missing:
                raise AnnotationError(f"{problem}; --skip-missing leaves them out")
            warnings.warn(problem, stacklevel=2)
        self.options = options
        self.rows = [row for row in rows if row.video in ids]
        self.names = list(ids)
        self.videos = vidgraph.Dataset(store, ids=list(ids.values()), **layout)
        places = np.arange(len(ids))
        if shuffle_videos:
            # One random cycle through all the videos, so that none keeps its own features.
            cycle = np.random.default_rng(options.seed).permutation(places)
            places[cycle] = np.roll(cycle, 1)
        place = dict(zip(ids, places.tolist(), strict=True))
        self.video_of = [place[row.video] for row in self.rows]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitems__(self, numbers: list[int]) -> tuple[list[int], list[dict[str, Any]]]:
        return numbers, self.videos.__getitems__([self.video_of[number] for number in numbers])

    def size(self, array: str) -> int:
        """The length of an array's last axis."""
        return self.videos[0][array].shape[-1]

    def one_per_video(self) -> list[int]:
        """A row for each of `videos`, in their order."""
        return np.unique(self.video_of, return_index=True)[1].tolist()

    def batch(self, numbers: Iterable[int]) -> Batch:
        return self._on_device(*_collate(self.__getitems__(list(numbers))))

    def batches(self, numbers: list[int] | None = None, shuffle: bool = False) -> Iterator[Batch]:
        """One pass over the rows, or over those with the given numbers."""
        loader: DataLoader[Any] = DataLoader(
            self,  # type: ignore[arg-type]
            self.options.batch_size,
            shuffle,
            sampler=numbers,
            num_workers=self.options.workers,
            collate_fn=_collate,
            drop_last=shuffle and len(self) > self.options.batch_size,
        )
        return (self._on_device(*collated) for collated in loader)

    def _on_device(self, numbers: list[int], arrays: dict[str, Tensor]) -> Batch:
        video = {name: array.to(self.options.device) for name, array in arrays.items()}
        return Batch(numbers, [self.rows[number] for number in numbers], video)


def _collate(fetched: Any) -> tuple[list[int], dict[str, Tensor]]:
    numbers, videos = fetched
    return numbers, vidgraph.collate(videos)


def load_splits(
    options: Options, read: Reader, layout: dict[str, Any]
) -> tuple[Samples | None, Samples]:
    """The training samples, if any were asked for, and the test samples."""

    def load(paths: list[Path], shuffle_videos: bool) -> Samples:
        if not (rows := read(paths)):
            raise AnnotationError(f"there are no examples in {', '.join(map(str, paths))}")
        return Samples(options, rows, layout, shuffle_videos)

    train = load(options.train, options.shuffle_videos) if options.train else None
    return train, load(options.test, False)
