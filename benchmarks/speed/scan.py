"""The shot scan beside PySceneDetect: from a file to its cuts, decoding included."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from scenedetect import ContentDetector, detect

from vidgraph.extractors.shots.scan import THUMBNAIL, Scan, Scanner
from vidgraph.pipeline.video.reading import open_video

from ..quality.edits import labels
from ..report import Row, main


def scan_file(path: Path) -> Scan:
    with open_video(path) as reader:
        scanner = Scanner(reader.times, reader.size)
        for picture in reader.walk():
            scanner.add(picture.thumbnail(*THUMBNAIL))
    return scanner.finish()


def _seconds(work: Callable[[Path], object], paths: list[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        work(path)
    return time.perf_counter() - start


def run(data: Path) -> Iterator[Row]:
    paths = list(labels(data))
    contenders: list[Callable[[Path], object]] = [
        scan_file,
        lambda path: detect(str(path), ContentDetector(), backend="opencv"),
        lambda path: detect(str(path), ContentDetector(), backend="pyav"),
    ]
    rounds = [[_seconds(work, paths) for work in contenders] for _ in range(3)]
    ours, *peers = map(min, zip(*rounds, strict=True))
    yield Row(
        f"The shot scan, {len(paths)} videos",
        f"{ours:.2f} s",
        f"PySceneDetect, its faster back end: {min(peers):.2f} s",
        f"{min(peers) / ours:.1f}x",
    )


if __name__ == "__main__":
    main(run)
