"""Linking on MOT15, beside the VGT paper's rule and ByteTrack.

The sequences go through `vidgraph.extract` with given boxes. Lower frame rates take every n-th
frame of the stored arrays and run the tracks stage on those.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from supervision import Detections
from trackers import ByteTrackTracker
from trackeval.metrics import HOTA, Identity

import vidgraph
from vidgraph.extractors.objects.boxes import iou
from vidgraph.extractors.tracking.assignment import match
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stage import Arrays
from vidgraph.pipeline.stages.tracks import TracksSettings, TracksStage

from ..report import Row, main

VIDEOS = {"PETS09-S2L1": "vtest.avi", "TUD-Stadtmitte": "TUD-Stadtmitte.mp4"}
STEPS = (5, 15, 25)
# As it comes, and with the patience that our tracks have. The better of the two is reported.
BYTETRACK: list[dict[str, int]] = [{}, {"minimum_consecutive_frames": 1, "lost_track_buffer": 90}]


class Footage(NamedTuple):
    arrays: Arrays
    truth: NDArray  # rows of source frame, id, x1, y1, x2, y2

    def every(self, step: int, first: int) -> "Footage":
        return Footage({name: a[first::step] for name, a in self.arrays.items()}, self.truth)

    @property
    def fps(self) -> float:
        return float(1 / np.diff(self.arrays["frames/time"]).mean())

    def true_frames(self) -> list[NDArray]:
        return [self.truth[self.truth[:, 0] == n] for n in self.arrays["frames/index"]]


def run(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        yield from link_rows(extract(data, Path(folder), "gt", STEPS[0]))
        yield from identity_rows(extract(data, Path(folder), "det", 1))


def extract(data: Path, folder: Path, kind: str, step: int) -> dict[str, Footage]:
    """Each sequence as stored, with its "gt" or "det" boxes given."""
    lines, truths = [], {}
    for name, video in VIDEOS.items():
        boxes = data / "tracking" / f"{name}.{kind}.txt"
        entry = {"id": name, "path": str(data / "videos" / video), "boxes": str(boxes)}
        lines.append(json.dumps(entry))
        rows = np.loadtxt(data / "tracking" / f"{name}.gt.txt", delimiter=",")
        frame, identity, x, y, width, height = rows[rows[:, 6] != 0, :6].T
        truths[name] = np.stack([frame - 1, identity, x, y, x + width, y + height], 1)
    manifest, path = folder / f"{kind}.jsonl", folder / f"{kind}.zarr"
    manifest.write_text("\n".join(lines))
    outcome = vidgraph.extract(manifest, path, settings={"frames.step": step}, only=["tracks"])
    if outcome.failures:
        raise RuntimeError(outcome.failures)
    store, needs = vidgraph.open(path), {*_stage().needs, *_stage(method="vgt").needs}
    return {name: Footage({n: store[name][n] for n in needs}, truths[name]) for name in VIDEOS}


def _stage(**settings: Any) -> TracksStage:
    stage = TracksStage("tracks", TracksSettings(check=False, **settings), "auto")
    stage.runtime = Runtime({"labels": ["object"] * 100})
    return stage


def _link(footage: Footage, **settings: Any) -> Arrays:
    return _stage(**settings).compute(footage.arrays)


def link_rows(sequences: Mapping[str, Footage]) -> Iterator[Row]:
    shares = []
    for name, footage in sequences.items():
        for step in STEPS:
            thinned = [footage.every(step // STEPS[0], i) for i in range(step // STEPS[0])]
            counts = np.sum([_wrong_links(each) for each in thinned], 0)
            shares.append(counts[:, 0] / counts[:, 1])
            yield _link_row(f"{name}, step {step}", *shares[-1])
    yield _link_row("mean", *np.mean(shares, 0))


def _link_row(work: str, slots: float, greedy: float, ids: float, vgt: float) -> Row:
    ours = f"{slots:.1%} (greedy {greedy:.1%}; by ids {ids:.1%})"
    return Row(f"Wrong links, {work}", ours, f"VGT's rule {vgt:.1%}", f"{slots / vgt:.2f} of VGT's")


def _wrong_links(footage: Footage) -> list[tuple[int, int]]:
    """(wrong, all) links between neighbouring frames of a clip, for the columns of `_link_row`."""
    boxes, valid = footage.arrays["objects/boxes"], footage.arrays["objects/valid"]
    people = np.full(valid.shape, -1)
    for t, truth in enumerate(footage.true_frames()):
        found = iou(boxes[t, valid[t], None], truth[:, 2:]).argmax(1)
        people[t, valid[t]] = truth[found, 1]
    same = (people[:-1, :, None] == people[1:, None]) & valid[:-1, :, None]
    same[np.arange(1, len(people)) % TracksSettings().clip_length == 0] = False
    t, before, after = np.nonzero(same)

    ours, greedy = _link(footage), _link(footage, assignment="greedy")
    rows = [each["slots"].argsort(1) for each in (ours, greedy, _link(footage, method="vgt"))]
    names = [rows[0], rows[1], ours["ids"], rows[2]]
    return [((name[t, before] != name[t + 1, after]).sum(), len(t)) for name in names]


def identity_rows(sequences: Mapping[str, Footage]) -> Iterator[Row]:
    peers = [partial(_bytetrack, options=options) for options in BYTETRACK]
    trackers: list[Callable[[Footage], NDArray]] = [lambda f: _link(f)["ids"], _perfect, *peers]
    for rate in (None, 2, 1):
        results = {}
        for name, footage in sequences.items():
            step = round(footage.fps / rate) if rate else 1
            # Every starting frame, because a few dozen frames are a noisy test.
            thinned = [footage.every(step, first) for first in range(step)]
            results[name] = [[_trackeval(f, track(f)) for f in thinned] for track in trackers]
        results["both"] = [sum(runs, []) for runs in zip(*results.values(), strict=True)]  # noqa: RUF017
        for name, runs in results.items():
            scores = np.array([_combined(each) for each in runs])
            ours, perfect, peer = scores[0], scores[1], scores[2:].max(0)
            yield Row(
                f"HOTA, IDF1: {name}, {f'{rate} fps' if rate else 'every frame'}",
                "{:.1f}, {:.1f}".format(*ours),
                "ByteTrack {:.1f}, {:.1f}".format(*peer),
                "{:+.1f}, {:+.1f}; perfect links: IDF1 {:.1f}".format(*(ours - peer), perfect[1]),
            )


def _perfect(footage: Footage) -> NDArray:
    """The true id for each box on a person, and none for the rest: what the detections allow."""
    boxes = footage.arrays["objects/boxes"]
    ids = np.full(boxes.shape[:2], -1)
    for t, truth in enumerate(footage.true_frames()):
        slots, people = match(iou(boxes[t, :, None], truth[:, 2:]), "optimal", least=0.5)
        ids[t, slots] = truth[people, 1]
    return ids


def _bytetrack(footage: Footage, options: Mapping[str, int]) -> NDArray:
    tracker = ByteTrackTracker(frame_rate=footage.fps, **options)
    boxes, scores, valid = (footage.arrays[f"objects/{n}"] for n in ("boxes", "scores", "valid"))
    ids = np.full(valid.shape, -1)
    for t, slots in enumerate(map(np.flatnonzero, valid)):
        given = Detections(boxes[t, slots], confidence=scores[t, slots], data={"slot": slots})
        if len(found := tracker.update(given)):
            ids[t, found.data["slot"]] = found.tracker_id
    return ids


def _metrics() -> tuple[Any, Any]:
    return HOTA(), Identity({"PRINT_CONFIG": False})


def _trackeval(footage: Footage, ids: NDArray) -> list[dict[str, Any]]:
    truths, tracked = footage.true_frames(), ids >= 0
    true_names, names = np.unique(np.concatenate(truths)[:, 1]), np.unique(ids[tracked])
    frames = list(zip(truths, footage.arrays["objects/boxes"], ids, tracked, strict=True))
    sequence = {
        "num_timesteps": len(frames),
        "num_gt_ids": len(true_names),
        "num_tracker_ids": len(names),
        "num_gt_dets": sum(map(len, truths)),
        "num_tracker_dets": tracked.sum(),
        "gt_ids": [np.searchsorted(true_names, truth[:, 1]) for truth in truths],
        "tracker_ids": [np.searchsorted(names, row[kept]) for _, _, row, kept in frames],
        "similarity_scores": [iou(true[:, None, 2:], box[kept]) for true, box, _, kept in frames],
    }
    return [metric.eval_sequence(sequence) for metric in _metrics()]


def _combined(runs: list[list[dict[str, Any]]]) -> tuple[float, float]:
    hota, identity = (
        metric.combine_sequences(dict(enumerate(results)))
        for metric, results in zip(_metrics(), zip(*runs, strict=True), strict=True)
    )
    return 100 * hota["HOTA"].mean(), 100 * identity["IDF1"]


if __name__ == "__main__":
    main(run)
