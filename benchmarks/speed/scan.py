"""The shot scan beside PySceneDetect: from a file to its cuts, decoding included."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import repeat
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scenedetect import ContentDetector, detect

import vidgraph
from vidgraph.extractors.runtime.cores import usable_cores
from vidgraph.extractors.shots.scan import THUMBNAIL, Scan, Scanner
from vidgraph.pipeline.video.sources import open_video

from ..quality.edits import labels
from ..report import Row, main, seconds

BACKENDS, COPIES = ("opencv", "pyav"), 4


def scan_file(path: Path) -> Scan:
    with open_video(path) as reader:
        scanner = Scanner(reader.times, reader.size)
        for picture in reader.walk():
            scanner.add(picture.thumbnail(*THUMBNAIL))
    return scanner.finish()


def extract_shots(paths: list[Path]) -> None:
    with TemporaryDirectory() as folder:
        assert vidgraph.extract(paths, f"{folder}/store", only="shots").extracted == len(paths)


def peer_scan(path: Path, backend: str) -> None:
    detect(str(path), ContentDetector(), backend=backend)


def run(data: Path) -> Iterator[Row]:
    paths = list(labels(data))
    with ProcessPoolExecutor(usable_cores(), get_context("spawn")) as pool:
        contenders: list[Callable[[], object]] = [
            lambda: [scan_file(path) for path in paths],
            lambda: extract_shots(paths),
            *(
                lambda each=each, name=name: list(each(peer_scan, paths, repeat(name)))
                for each in (map, pool.map)
                for name in BACKENDS
            ),
        ]
        best = np.min([[seconds(work) for work in contenders] for _ in range(3)], axis=0)
    (alone, whole), (looped, pooled) = best[:2], best[2:].reshape(2, 2).min(1)
    for work, ours, peer, theirs in (
        ("one at a time", alone, "in a loop", looped),
        ("`extract`, with its start-up and store", whole, "in a loop", looped),
        ("`extract`, with its start-up and store", whole, "in a warm process a core", pooled),
    ):
        yield Row(
            f"The shot scan of {len(paths)} videos, {work}",
            f"{ours:.2f} s",
            f"PySceneDetect's faster back end, {peer}: {theirs:.2f} s",
            f"{theirs / ours:.1f}x",
        )
    yield larger_corpus(paths)


def larger_corpus(paths: list[Path]) -> Row:
    """Copies of the same videos, so that starting our processes counts for less."""
    with TemporaryDirectory() as folder:
        copies = [
            Path(shutil.copy(path, f"{folder}/{copy}-{path.name}"))
            for copy in range(COPIES)
            for path in paths
        ]
        contenders: list[Callable[[], object]] = [
            lambda: extract_shots(copies),
            *(lambda name=name: [peer_scan(path, name) for path in copies] for name in BACKENDS),
        ]
        ours, *looped = np.min([[seconds(work) for work in contenders] for _ in range(2)], axis=0)
    return Row(
        f"The shot scan of {len(copies)} videos, `extract`",
        f"{ours:.2f} s",
        f"PySceneDetect's faster back end, in a loop: {min(looped):.2f} s",
        f"{min(looped) / ours:.1f}x",
    )


if __name__ == "__main__":
    main(run)
