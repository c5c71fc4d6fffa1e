"""Shot boundaries beside PySceneDetect's, and the camera's path beside a known one."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scenedetect import AdaptiveDetector, ContentDetector, detect

from vidgraph.pipeline.video.sources import open_video

from ..report import Row, main
from ..speed.scan import scan_file
from .edits import (
    EFFECTS,
    FIRST_SEED,
    JOINS,
    SIZE,
    Frames,
    crop,
    davis,
    labels,
    moving_shots,
    read_clip,
    save,
    splice,
)

TOLERANCE = 2  # frames
FIXED_CAMERAS = ("vtest.avi", "TUD-Stadtmitte.mp4", "two_people_1080p.mp4", "asl_book.mkv")


def tally(found: Sequence[int], joins: Sequence[tuple[int, int]]) -> list[int]:
    """Right, false and missed boundaries. A second one in the same transition is false."""
    spare = list(found)
    for first, last in joins:
        hits = [frame for frame in spare if first - TOLERANCE <= frame <= last + TOLERANCE]
        if hits:
            spare.remove(hits[0])
    right = len(found) - len(spare)
    return [right, len(spare), len(joins) - right]


def _compare(
    path: Path, joins: Sequence[tuple[int, int]], optional: Sequence[int] = ()
) -> list[list[int]]:
    """The tallies of our scan and of the peer's content and adaptive detectors."""
    found = [scan_file(path).starts[1:].tolist()]
    for detector in (ContentDetector(), AdaptiveDetector()):
        found.append([start.frame_num for start, _ in detect(str(path), detector)[1:]])
    return [
        tally([f for f in frames if all(abs(f - o) > TOLERANCE for o in optional)], joins)
        for frames in found
    ]


def _row(work: str, tallies: list[list[list[int]]]) -> Row:
    right, false, missed = np.sum(tallies, axis=0).T
    f1 = 2 * right / (2 * right + false + missed)
    return Row(
        f"{work} ({right[0] + missed[0]})",
        f"F1 {f1[0]:.3f} ({false[0]} false, {missed[0]} missed)",
        f"PySceneDetect {f1[1]:.3f} content, {f1[2]:.3f} adaptive",
        f"{f1[0] - f1[1:].max():+.3f}",
    )


def _broadcasts(data: Path) -> Iterator[Row]:
    found = json.loads((data / "transitions" / "labels.json").read_text())
    tallies = {name: _compare(data / "transitions" / name, joins) for name, joins in found.items()}
    for name, each in tallies.items():
        yield _row(f"Cuts and gradual transitions in {name}", [each])
    yield _row("Cuts and gradual transitions in both broadcasts", list(tallies.values()))


def _real(data: Path) -> Iterator[Row]:
    real = [
        _compare(path, [(cut, cut) for cut in label["cuts"]], label.get("optional", ()))
        for path, label in labels(data).items()
    ]
    yield _row("Cuts in real videos", real)
    split = [shot.name for shot in davis(data) if len(scan_file(shot).starts) > 1]
    yield Row("Shots of DAVIS that are split", str(len(split)), "", ", ".join(split))


def _spliced(data: Path, scratch: Path) -> Iterator[Row]:
    clips, seeds = moving_shots(data), iter(range(FIRST_SEED, 2 * FIRST_SEED))

    def edited(effects: Sequence[str] = (), join: str = "cut") -> list[list[list[int]]]:
        edit = splice(clips, next(seeds), len(clips), effects, join)
        return [_compare(save(edit.frames, scratch / "edit.mp4"), edit.joins)]

    for join in JOINS:
        yield _row(f"Spliced from moving shots: {join}", edited(join=join))
    for effect in EFFECTS:
        yield _row(f"Spliced cuts, every shot with: {effect}", edited([effect]))


def _corner_error(path: Path, truth: Sequence[float]) -> float:
    """How far the last frame's corners are from where [s, tx, ty] puts them, in picture widths."""
    with open_video(path) as reader:
        size = reader.size
    error = scan_file(path).camera[-1] - truth
    return float(np.abs(error[0] * np.array([[0, 0], size]) + error[1:]).max() / size[0])


def _zoom_in(frames: Frames) -> Frames:
    shares = np.geomspace(1, 1 / 1.5, len(frames))
    return np.concatenate(
        [crop(frames[i : i + 1], np.full((1, 2), 0.5), share) for i, share in enumerate(shares)]
    )


def _camera(data: Path, scratch: Path) -> Iterator[Row]:
    width, height = SIZE
    errors: dict[str, list[float]] = {}
    for name in FIXED_CAMERAS:
        path = data / "videos" / name
        clip = read_clip(path, 100)
        pan = crop(clip, np.linspace([0, 0.5], [1, 0.5], len(clip)), 2 / 3)
        cases = {
            "fixed": (path, [1.0, 0, 0]),
            "a pan of half a width": (save(pan, scratch / "pan.mp4"), [1, -width / 2, 0]),
            "a zoom of 1.5": (
                save(_zoom_in(clip), scratch / "zoom.mp4"),
                [1.5, -width / 4, -height / 4],
            ),
        }
        for case, (file, truth) in cases.items():
            errors.setdefault(case, []).append(100 * _corner_error(file, truth))
    for case, shares in errors.items():
        ours = f"error {np.mean(shares):.1f}% of the width, at worst {max(shares):.1f}%"
        yield Row(f"Camera over moving people: {case}", ours, "", "")


def run(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        yield from _broadcasts(data)
        yield from _real(data)
        yield from _spliced(data, Path(scratch))
        yield from _camera(data, Path(scratch))


if __name__ == "__main__":
    main(run)
