"""Shuffled batches from a store, against the float32 HDF5 layout of VGT and plain zarr-python.

A video is 32 frames of 20 objects with 2048-d features, its boxes and its frame features. Every
loader runs in a DataLoader, and each batch is touched, so that none wins by leaving memory unread.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
import zarr
from torch.utils.data import DataLoader

import vidgraph
from vidgraph.store.format.spec import Fingerprint, Source, StageSpec
from vidgraph.store.writer import Proposal, Writer, adopt

from ..report import Row, main, seconds

VIDEOS, BATCH = 256, 32
CLIPS, LENGTH, SLOTS, WIDTH = 8, 4, 20, 2048
ARRAYS = ["objects/features", "objects/boxes", "appearance/features"]
SMALL = ["objects/scores", "objects/labels", "objects/valid", "tracks/slots", "frames/index"]


def build(url: Path, hdf5: Path) -> None:
    rng, frames = np.random.default_rng(0), CLIPS * LENGTH
    tracks = StageSpec("tracks", {"clip_length": LENGTH}, needs=("frames", "objects"))
    networks = [StageSpec(name, needs=("frames",)) for name in ("appearance", "objects")]
    adopt(url, Proposal([StageSpec("frames"), *networks, tracks]))
    features = rng.random((frames, SLOTS, WIDTH), np.float32).astype(np.float16)
    writer = Writer(url)
    for video in range(VIDEOS):
        arrays = {
            "frames/index": np.arange(frames),
            "appearance/features": features[:, video % SLOTS],
            "objects/features": np.roll(features, video, axis=-1),
            "objects/boxes": rng.random((frames, SLOTS, 4), np.float32),
            "objects/scores": rng.random((frames, SLOTS), np.float32),
            "objects/labels": rng.integers(0, 80, (frames, SLOTS), np.int32),
            "objects/valid": np.ones((frames, SLOTS), bool),
            "tracks/slots": np.argsort(rng.random((frames, SLOTS))).astype(np.int32),
        }
        axes = {n: ("frame", "slot")[: 1 + n.startswith(("objects", "tracks"))] for n in arrays}
        writer.add(f"{video:04d}", 1, arrays, axes, Source(""))
        writer.locate(f"{video:04d}", 1, Source(""), Fingerprint())
        if video % 64 == 63:
            writer.commit()
    writer.close()
    dataset = vidgraph.Dataset(url, ARRAYS, clips=True)
    with h5py.File(hdf5, "w") as file:
        for video in range(VIDEOS):
            for name, tensor in dataset[video].items():
                stored = file.require_dataset(name, (VIDEOS, *tensor.shape), np.float32)
                stored[video] = tensor.float().numpy()
    os.sync()


class Hdf5(torch.utils.data.Dataset[dict[str, Any]]):
    """Reads a video at a time from one open file, the quickest way short of loading it all."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _arrays(self) -> dict[str, Any]:
        file = h5py.File(self._path)
        return {name: file[name] for name in ARRAYS}

    def __len__(self) -> int:
        return VIDEOS

    def __getitem__(self, video: int) -> dict[str, Any]:
        return {name: torch.from_numpy(array[video]) for name, array in self._arrays.items()}


class PlainZarr(torch.utils.data.Dataset[dict[str, Any]]):
    """Reads the store itself with zarr-python: arrays opened once, objects left unlinked."""

    def __init__(self, url: Path, arrays: list[str]) -> None:
        root: Any = zarr.open_group(url, mode="r")
        self._places: dict[str, dict[str, tuple[Any, slice]]] = {}
        for name in arrays:
            stage, short = name.split("/")
            for _, part in root[stage].groups():
                index, array = part["_index"], part[short]
                column = dict(zip(index.attrs["columns"], index[:], strict=True))
                spans = map(slice, column[f"{short}.start"], column[f"{short}.stop"])
                for id, span in zip(index.attrs["ids"], spans, strict=True):
                    self._places.setdefault(id, {})[name] = array, span

    def __len__(self) -> int:
        return VIDEOS

    def __getitem__(self, video: int) -> dict[str, Any]:
        places = self._places[f"{video:04d}"]
        return {name: torch.from_numpy(array[span]) for name, (array, span) in places.items()}


def evict(folder: Path) -> None:
    """Drop files from the page cache. A cache below the operating system keeps them."""
    for path in (path for path in folder.rglob("*") if path.is_file()):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def rates(*loaders: DataLoader[Any], cold: Path | None = None) -> list[float]:
    """Videos a second: the median of five epochs after one to warm up. The loaders take turns."""

    def epoch(loader: DataLoader[Any]) -> float:
        if cold:
            evict(cold)
        return seconds(lambda: sum(batch["objects/features"][..., 0].sum() for batch in loader))

    rounds = [[epoch(loader) for loader in loaders] for _ in range(6)]
    return [VIDEOS / statistics.median(each) for each in zip(*rounds[1:], strict=True)]


def run(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        url, hdf5 = folder / "store.zarr", folder / "features.h5"
        build(url, hdf5)

        def loader(dataset: Any, workers: int = 0) -> DataLoader[Any]:
            collate = vidgraph.collate if isinstance(dataset, vidgraph.Dataset) else None
            options = {"num_workers": workers, "persistent_workers": workers > 0}
            return DataLoader(dataset, BATCH, shuffle=True, collate_fn=collate, **options)

        def row(work: str, ours: float, name: str, peer: float) -> Row:
            return Row(
                work, f"{ours:.0f} videos/s", f"{name}: {peer:.0f} videos/s", f"{ours / peer:.1f}x"
            )

        stored, linked = vidgraph.Dataset(url, ARRAYS), vidgraph.Dataset(url, ARRAYS, clips=True)
        ours, clips, h5, plain = rates(
            *map(loader, (stored, linked, Hdf5(hdf5), PlainZarr(url, ARRAYS)))
        )
        yield row("Shuffled batches", ours, "HDF5", h5)
        yield row("The same, as linked clips", clips, "HDF5", h5)
        yield row("Shuffled batches", ours, "zarr-python", plain)
        ours, plain = rates(
            *(loader(kind(url, ARRAYS + SMALL)) for kind in (vidgraph.Dataset, PlainZarr))
        )
        yield row("The same, with five small arrays more", ours, "zarr-python", plain)
        ours, h5 = rates(loader(stored, 2), loader(Hdf5(hdf5), 2))
        yield row("Shuffled batches, two workers", ours, "HDF5", h5)
        ours, h5 = rates(loader(stored), loader(Hdf5(hdf5)), cold=folder)
        yield row("Shuffled batches, cold page cache", ours, "HDF5", h5)

        code = "import sys, vidgraph; vidgraph.open(sys.argv[1])['0000']['objects/boxes']"
        took = seconds(subprocess.check_call, [sys.executable, "-c", code, url])
        yield Row("Start Python, open a store, read", f"{took:.2f} s", "", "")


if __name__ == "__main__":
    main(run)
