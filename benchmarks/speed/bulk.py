"""`copy`, `verify` and the exports of a large store, against `cp -r` of the same files.

GIGABYTES in the environment sets the size of the store, 10 by default. Five times that must be free
in the temporary folder. Speeds are bytes of the store, or of the export if that is larger.
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import vidgraph
from vidgraph.store.format.spec import Fingerprint, Source, StageSpec
from vidgraph.store.maintenance.copying import copy
from vidgraph.store.maintenance.verify import verify
from vidgraph.store.writer import Proposal, Writer, adopt

from ..report import Row, main

FRAMES, SLOTS, WIDTH = 32, 20, 2048
FORMATS = {"npy": {"array": "objects/features"}} | {
    name: {} for name in ("vgt", "vret", "butd-tsv", "ovp", "parquet", "mot")
}


def video_arrays() -> dict[str, Any]:
    """Ten tracked objects and ten other boxes a frame, with twenty relations."""
    rng, slots = np.random.default_rng(0), np.tile(np.arange(SLOTS, dtype=np.int32), (FRAMES, 1))
    features = rng.random((FRAMES, SLOTS, WIDTH), np.float32).astype(np.float16)
    pairs = [(s, 0, (s + step) % 10) for s in range(10) for step in (1, 2)]
    return {
        "frames/index": np.arange(FRAMES),
        "frames/time": np.arange(FRAMES) / 25,
        "frames/size": np.array([640, 360]),
        "shots/start": np.array([0]),
        "appearance/features": features[:, 0],
        "motion/features": features[:, 1, : WIDTH // 2],
        "objects/features": features,
        "objects/boxes": np.sort(rng.random((FRAMES, SLOTS, 4), np.float32) * 360),
        "objects/scores": 1 - slots.astype(np.float32) / 25,
        "objects/labels": slots * 0,
        "objects/valid": slots >= 0,
        "tracks/slots": slots,
        "tracks/ids": np.where(slots < 10, slots, -1),
        "tracks/labels": np.zeros(10, np.int32),
        "graph/edges": np.array([(t, *pair) for t in range(FRAMES) for pair in pairs], np.int32),
        "graph/scores": np.ones(FRAMES * len(pairs), np.float32),
        "graph/spans": np.array([(*pair, 0, FRAMES - 1) for pair in pairs], np.int32),
        "graph/span_scores": np.ones(len(pairs), np.float32),
    }


def build(url: Path, arrays: dict[str, Any], size: float) -> None:
    own = {
        "objects": {"vocabulary": {"labels": ["person"]}},
        "tracks": {"settings": {"clip_length": 4}},
        "graph": {"vocabulary": {"predicates": ["near"]}},
    }
    stages = dict.fromkeys(name.partition("/")[0] for name in arrays)
    specs = [StageSpec(s, needs=("frames",) * (s != "frames"), **own.get(s, {})) for s in stages]
    table = {"vectors/labels": np.ones((1, 300), np.float32)}
    adopt(url, Proposal([*specs, StageSpec("vectors", shared=True)], {}, table))
    slotted = [name for name, array in arrays.items() if array.shape[:2] == (FRAMES, SLOTS)]
    writer, axes = (
        Writer(url),
        dict.fromkeys(arrays, ()) | dict.fromkeys(slotted, ("frame", "slot")),
    )
    axes |= {name: ("frame",) for name in arrays if name.startswith(("appearance", "motion"))}
    source = Source("", frames=FRAMES, duration=FRAMES / 25)
    for video in range(round(size / sum(array.nbytes for array in arrays.values()))):
        writer.add(str(video), 1, arrays, axes, source)
        writer.locate(str(video), 1, source, Fingerprint())
        if writer.pending_bytes > 1 << 28:
            writer.commit()
    writer.close()


class Time(NamedTuple):
    clock: float
    processor: float

    def __str__(self) -> str:
        return f"{self.clock:.2f} s, {self.processor:.2f} s of CPU"


def timed(work: Callable[[], object], out: Path) -> Time:
    """The best of three, each into an empty folder, with the files to read in the page cache."""
    times = []
    for _ in range(3):
        shutil.rmtree(out, ignore_errors=True)
        os.sync()
        clock, processor = time.perf_counter(), sum(os.times()[:4])
        work()
        times.append((time.perf_counter() - clock, sum(os.times()[:4]) - processor))
    return Time(*np.min(times, axis=0))


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def cp(folder: Path, out: Path, durable: bool = False) -> Time:
    def work() -> None:
        subprocess.run(["cp", "-r", "--reflink=never", folder, out], check=True)
        if durable:
            subprocess.run(["sync", "--file-system", out], check=True)

    took = timed(work, out)
    shutil.rmtree(out)
    return took


def row(work: str, ours: Time, name: str, peer: Time) -> Row:
    ratios = f"{peer.clock / ours.clock:.2f}x; {peer.processor / ours.processor:.2f}x by CPU"
    return Row(work, str(ours), f"{name}: {peer}", ratios)


def compare(kind: str, url: Path, formats: dict[str, Any]) -> Iterator[Row]:
    out, spare = url.with_name("out"), url.with_name("spare")
    plain, durable = cp(url, spare), cp(url, spare, durable=True)
    yield row(f"`copy`, {kind}", timed(partial(copy, [url], out), out), "cp and sync", durable)
    yield row(f"`verify`, {kind}", timed(partial(verify, url), out), "cp", plain)
    for format, options in formats.items():
        ours = timed(partial(vidgraph.export, url, format, out, **options), out)
        own = cp(out, spare)
        peer = ("cp of the export", own) if own > plain else ("cp of the store", plain)
        yield row(f"`{format}`, {kind}, {size_of(out) / 1e9:.2f} GB", ours, *peer)


def run(data: Path) -> Iterator[Row]:
    size, arrays = float(os.environ.get("GIGABYTES", 10)) * 1e9, video_arrays()
    vectors = {name: array for name, array in arrays.items() if name.startswith(("fr", "app"))}
    for kind, stored, formats in (
        ("with regions", arrays, FORMATS),
        ("frame features only", vectors, {"npy": {"array": "appearance/features"}}),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            build(url := Path(scratch, "store.zarr"), stored, size)
            yield from compare(kind, url, formats)


if __name__ == "__main__":
    main(run)
