"""A store of a million videos with tiny arrays: compacting, opening, resuming and `info`."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from vidgraph.manifests.entry import Entry
from vidgraph.manifests.etags import etags
from vidgraph.pipeline.planning.differences import Comparison
from vidgraph.pipeline.planning.recipe import load_recipe
from vidgraph.store.format.catalogue import Catalogue
from vidgraph.store.format.encoding import as_bytes, checksum
from vidgraph.store.format.files import folder_at
from vidgraph.store.format.listing import Clock
from vidgraph.store.format.parts import (
    OWN_LINEAGE,
    Column,
    Draft,
    part_name,
    write_part,
)
from vidgraph.store.format.parts import VIDEOS as LIST
from vidgraph.store.format.snapshot import Snapshot, keys_of, provenance_of
from vidgraph.store.format.spec import Source, place_of
from vidgraph.store.writer import Proposal, adopt

from ..report import Row, main

VIDEOS = 1_000_000
PER_PART = 5_000
LEFT = 100_000  # further videos, which the store lacks
ARRAYS = {
    "frames": {"index": np.zeros(1, np.int64)},
    "objects": {
        "labels": np.ones((1, 2), np.int32),
        "scores": np.ones((1, 2), np.float32),
        "valid": np.ones((1, 2), bool),
    },
    "graph": {"edges": np.array([[0, 0, 0, 1]], np.int32)},
}


def build(url: Path, entries: Sequence[Entry]) -> None:
    """A store in which every video has the default recipe's stages, in parts of PER_PART videos.

    It writes whole parts as the Writer does, without the Writer's minutes of calls for each video.
    """
    folder = folder_at(url)
    specs = Comparison(load_recipe().stages, Snapshot(folder, may_be_new=True), ()).specs
    adopt(url, Proposal(list(specs.values())))
    catalogue, clock = Catalogue(folder), Clock(folder, [])
    for start in range(0, len(entries), PER_PART):
        batch = entries[start : start + PER_PART]
        ids, sources = [entry.id for entry in batch], [Source(e.path, frames=1) for e in batch]
        keys, ones, now = keys_of(ids), np.ones(len(ids), np.int64), clock.tick()
        hashes = keys | 1  # stand for the footage, the content and every digest
        files = np.stack([*np.array(etags(batch)).T, hashes, 0 * ones, [*map(place_of, sources)]])
        head = np.stack([keys, hashes, now * ones, now * ones, 0 * ones, hashes])
        for has_results in 0, 1:  # a video is listed first, and then again with its results
            head[5] = hashes * has_results
            draft = Draft(ids, head, {}, [source[:4] for source in sources], files)
            write_part(folder, f"{LIST}/{part_name(OWN_LINEAGE, now)}", draft)
        for stage, lineage in catalogue.stages.items():
            head[4] = provenance_of(hashes, [hashes for _ in catalogue.row_inputs(stage)])
            columns = {
                name: Column(
                    array.dtype.name,
                    array.shape[1:],
                    (),
                    ones,
                    ones * array.nbytes,
                    ones * checksum(as_bytes(array)),
                    [np.tile(as_bytes(array), len(ids))],
                )
                for name, array in ARRAYS.get(stage, {"values": np.zeros(1, np.float16)}).items()
            }
            draft = Draft(ids, head, columns, sources if stage == "frames" else None)
            write_part(folder, f"{stage}/{part_name(lineage.name, now)}", draft)


def in_new_process(code: str, url: Path) -> str:
    """Time and peak memory, with Python's start and the imports."""
    # getrusage would report this process's own peak, which a child inherits.
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    program = f"import sys, vidgraph\nurl = sys.argv[1]\n{code}\n{peak}"
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", program, url], text=True)
    return f"{time.perf_counter() - began:.2f} s, {int(printed.split()[-1]) * 1024 / 1e6:.0f} MB"


def write_corpus(folder: Path) -> list[Entry]:
    """Empty files, a thousand to a folder, and a manifest of them. Planning opens none."""
    numbers = np.random.default_rng(0).choice(16**11, VIDEOS + LEFT, replace=False).tolist()
    entries = [Entry(f"{n:011x}", f"{folder}/{i // 1000}/{n:x}.mp4") for i, n in enumerate(numbers)]
    for i in range(0, len(entries), 1000):
        (folder / str(i // 1000)).mkdir()
    for entry in entries:
        os.close(os.open(entry.path, os.O_CREAT))
    (folder / "corpus.csv").write_text("id,path\n" + "".join(f"{e.id},{e.path}\n" for e in entries))
    return entries


def run(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        url, entries = Path(scratch, "million.zarr"), write_corpus(Path(scratch))
        build(url, entries[:VIDEOS])
        plan = (
            "from vidgraph.jobs.planning import plan_run\n"
            f"corpus = {scratch!r} + '/corpus.csv'\n"
            "plan = plan_run(corpus, url)\n"
            f"assert (plan.complete, len(plan.tasks)) == ({VIDEOS}, {LEFT})"
        )
        info = "from vidgraph.store.maintenance.summary import *\n"
        info += "describe(summarise(vidgraph.open(url)))"
        for work, code in {
            "plan a resume": plan,
            "compact": "from vidgraph.store.maintenance.compaction import compact; compact(url)",
            "open, and read one": f"vidgraph.open(url)[{entries[0].id!r}]['objects/labels']",
            "open, and list the ids": f"assert len(vidgraph.open(url).ids) == {VIDEOS}",
            "summarise": info,
        }.items():
            cost = in_new_process(code, url)
            files = sum(path.is_file() for path in url.rglob("*"))
            yield Row(f"{VIDEOS:,} videos: {work}", cost, "", f"{files:,} files")


if __name__ == "__main__":
    main(run)
