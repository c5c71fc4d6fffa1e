"""A store of a million videos with tiny arrays: compacting, opening, resuming and `info`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vidgraph.store.catalogue import Catalogue, declare
from vidgraph.store.encoding import as_bytes, checksum, hash64
from vidgraph.store.files import folder_at
from vidgraph.store.parts import Clock, Column, write_part
from vidgraph.store.snapshot import basis_of
from vidgraph.store.spec import Source, StageSpec

from .report import Row, main

VIDEOS = 1_000_000
PER_PART = 5_000
SPECS = [
    StageSpec("frames"),
    StageSpec("shots"),
    StageSpec("appearance"),
    StageSpec("objects", vocabulary={"labels": ["nothing", "person"]}),
    StageSpec("tracks", needs=("objects", "shots")),
    StageSpec("keyframes", needs=("shots",)),
    StageSpec("graph", needs=("objects", "tracks"), vocabulary={"predicates": ["near"]}),
]
ARRAYS = {
    "frames": {"index": np.zeros(1, np.int64)},
    "objects": {
        "labels": np.ones((1, 2), np.int32),
        "scores": np.ones((1, 2), np.float32),
        "valid": np.ones((1, 2), bool),
    },
    "graph": {"edges": np.array([[0, 0, 0, 1]], np.int32)},
}


def build(
    url: Path,
    ids: Sequence[str],
    stamps: Sequence[int] | None = None,
    specs: Sequence[StageSpec] = SPECS,
) -> None:
    """A store in which every video has every stage of `specs`, in parts of PER_PART videos.

    It writes whole parts as the Writer does, without the Writer's minutes of calls for each video.
    """
    declare(url, specs)
    folder = folder_at(url)
    catalogue, clock = Catalogue(folder), Clock(folder, [])
    for start in range(0, len(ids), PER_PART):
        some = ids[start : start + PER_PART]
        keys = np.array([hash64(id) for id in some])
        ones = np.ones(len(some), np.int64)
        stamp = ones if stamps is None else np.array(stamps[start : start + PER_PART])
        now, digests = ones * clock.tick(), keys | 1
        for stage, edition in catalogue.editions.items():
            basis = basis_of(stamp, [digests for _ in catalogue.row_inputs(stage)])
            head = np.stack([keys, stamp, now, now, ones, basis * (stage != "frames"), digests])
            columns = {
                name: Column(
                    array.dtype.name,
                    array.shape[1:],
                    ones,
                    ones * checksum(as_bytes(array)),
                    [np.tile(as_bytes(array), len(some))],
                )
                for name, array in ARRAYS.get(stage, {"values": np.zeros(1, np.float16)}).items()
            }
            notes = None
            if stage == "frames":
                notes = [Source(f"/videos/{id}.mp4", None, None, None, "pyav", 1, 1) for id in some]
            write_part(folder, clock.name_part(stage, edition), some, head, columns, notes)


def in_new_process(code: str, url: Path) -> str:
    """Time and peak memory, with Python's start and the imports."""
    # getrusage would report this process's own peak, which a child inherits.
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    program = f"import sys, vidgraph\nurl = sys.argv[1]\n{code}\n{peak}"
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", program, url], text=True)
    return f"{time.perf_counter() - began:.2f} s, {int(printed.split()[-1]) * 1024 / 1e6:.0f} MB"


def run(data: Path) -> Iterator[Row]:
    numbers = np.random.default_rng(0).choice(16**11, VIDEOS, replace=False)
    ids = [f"{number:011x}" for number in numbers.tolist()]
    stamps = "store = vidgraph.open(url); have = [store.stamps(name) for name in store.stages]"
    compact = "from vidgraph.store.compaction import compact; compact(url)"
    info = "from vidgraph.store.summary import *; describe(summarise(vidgraph.open(url)))"
    with tempfile.TemporaryDirectory() as scratch:
        url = Path(scratch, "million.zarr")

        def measure(work: str, code: str) -> Row:
            return Row(
                f"{VIDEOS:,} videos, {len(SPECS)} stages: {work}", in_new_process(code, url), "", ""
            )

        def files() -> str:
            return f"{sum(path.is_file() for path in url.rglob('*')):,} files"

        build(url, ids)
        yield measure("list what is done", f"{stamps}; assert len(have[-1]) == {VIDEOS}")._replace(
            result=files()
        )
        yield measure("compact", compact)._replace(result=files())
        yield measure("open, and read one", f"vidgraph.open(url)[{ids[0]!r}]['objects/labels']")
        yield measure("open, and list the ids", f"assert len(vidgraph.open(url).ids) == {VIDEOS}")
        yield measure("summarise", info)


if __name__ == "__main__":
    main(run)
