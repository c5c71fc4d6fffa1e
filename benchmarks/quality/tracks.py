"""Slots beside the VGT paper's rule, and identities beside BoT-SORT and ByteTrack.

The sequences go through `vidgraph.extract`. Lower frame rates take every n-th frame of the stored
arrays and run the tracks stage on those.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from supervision import Detections
from trackers import BoTSORTTracker, ByteTrackTracker
from trackeval.metrics import HOTA, Identity

import vidgraph
from vidgraph.extractors.objects.boxes import iou
from vidgraph.extractors.tracking.assignment import match
from vidgraph.pipeline.stages.tracks import TracksSettings

from ..report import Row, main
from .sequences import MOT, Footage, detected_davis, detected_people, with_true_boxes

TRUE_BOXES, STEPS = ("PETS09-S2L1", "TUD-Stadtmitte"), (5, 15, 25)
PEERS = (BoTSORTTracker, ByteTrackTracker)  # BoT-SORT compensates for the camera by default
_PATIENT = {"minimum_consecutive_frames": 1, "lost_track_buffer": 90}
_STRICT = {"track_activation_threshold": 0.98, "high_conf_det_threshold": 0.9}
# As they come, with the patience that our tracks have, and also with thresholds that suit DETR's
# high scores. The best of the three is reported.
OPTIONS: list[dict[str, Any]] = [{}, _PATIENT, _PATIENT | _STRICT]


def run(data: Path) -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        yield from link_rows({n: with_true_boxes(data, folder, n, STEPS[0]) for n in TRUE_BOXES})
        yield from identity_rows(data, folder)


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

    ours, greedy = footage.linked(), footage.linked(assignment="greedy")
    rows = [each["slots"].argsort(1) for each in (ours, greedy, footage.linked(method="vgt"))]
    names = [rows[0], rows[1], ours["ids"], rows[2]]
    return [((name[t, before] != name[t + 1, after]).sum(), len(t)) for name in names]


def identity_rows(data: Path, folder: Path) -> Iterator[Row]:
    """With the default detector's own boxes."""
    pooled = []
    for name in MOT:
        footage = detected_people(data, folder, name)
        step = round(footage.fps / 2)
        # Several starting frames, because a few dozen frames are a noisy test.
        runs = [_contest(footage.every(step, first), _people) for first in range(step)]
        pooled += runs
        yield _identity_row(f"{name}, 2 fps", runs)
    yield _identity_row("all three, 2 fps", pooled)
    shots = detected_davis(data, folder)
    runs = [_contest(footage, _subject) for footage in shots]
    yield _identity_row("DAVIS, 2 fps", runs)
    # The truth has no labels, so dropping a camel that was taken for a horse counts as a miss.
    for footage, results in zip(shots, runs, strict=True):
        ids = footage.linked(min_confidence=0)["ids"]
        results[0] = _trackeval(footage, np.where(_subject(footage)[1], ids, -1))
    yield _identity_row("DAVIS, 2 fps, `min_confidence = 0`", runs)


def _identity_row(work: str, runs: Sequence[list[list[dict[str, Any]]]]) -> Row:
    scores = np.array([_combined(list(each)) for each in zip(*runs, strict=True)])
    ours, perfect = scores[:2]
    botsort, bytetrack = scores[2:].reshape(len(PEERS), len(OPTIONS), 2).max(1)
    return Row(
        f"HOTA, IDF1: {work}",
        "{:.1f}, {:.1f}".format(*ours),
        "BoT-SORT {:.1f}, {:.1f}; ByteTrack {:.1f}, {:.1f}".format(*botsort, *bytetrack),
        "{:+.1f}, {:+.1f}; perfect links: IDF1 {:.1f}".format(*(ours - botsort), perfect[1]),
    )


def _people(footage: Footage) -> tuple[NDArray, NDArray]:
    """(T, N): the boxes that the peers are given, and those that are scored."""
    arrays = footage.arrays
    people = arrays["objects/valid"] & (arrays["objects/labels"] == footage.labels.index("person"))
    return people, people


def _subject(footage: Footage) -> tuple[NDArray, NDArray]:
    """Other objects have no labels, so only the best-scoring box on the true one is scored."""
    boxes, valid = footage.arrays["objects/boxes"], footage.arrays["objects/valid"]
    scored = np.zeros_like(valid)
    for t, truth in enumerate(footage.true_frames()):
        scored[t, np.flatnonzero(iou(boxes[t, :, None], truth[:, 2:]) >= 0.5)[:1]] = True
    return valid, scored


def _contest(
    footage: Footage, choose: Callable[[Footage], tuple[NDArray, NDArray]]
) -> list[list[dict[str, Any]]]:
    """The results of our links, of perfect ones, and of each peer with each of its options."""
    given, scored = choose(footage)
    frames = vidgraph.read_frames(footage.path, index=footage.arrays["frames/index"]).pixels
    pictures = np.ascontiguousarray(frames[..., ::-1])
    found = [footage.linked()["ids"], _perfect(footage, scored)]
    for peer, options in product(PEERS, OPTIONS):
        found.append(_peer(peer(frame_rate=footage.fps, **options), footage, given, pictures))
    return [_trackeval(footage, np.where(scored, ids, -1)) for ids in found]


def _perfect(footage: Footage, scored: NDArray) -> NDArray:
    """True ids for the boxes on true objects, and none for the rest: what the detections allow."""
    boxes = footage.arrays["objects/boxes"]
    ids = np.full(boxes.shape[:2], -1)
    for t, truth in enumerate(footage.true_frames()):
        overlap = iou(boxes[t, :, None], truth[:, 2:]) * scored[t, :, None]
        slots, people = match(overlap, "optimal", least=0.5)
        ids[t, slots] = truth[people, 1]
    return ids


def _peer(tracker: Any, footage: Footage, given: NDArray, pictures: NDArray) -> NDArray:
    boxes, scores = footage.arrays["objects/boxes"], footage.arrays["objects/scores"]
    ids = np.full(given.shape, -1)
    for t, slots in enumerate(map(np.flatnonzero, given)):
        seen = Detections(boxes[t, slots], confidence=scores[t, slots], data={"slot": slots})
        picture = pictures[t] if isinstance(tracker, BoTSORTTracker) else None
        if len(found := tracker.update(seen, picture)):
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
