"""Whether tracked things exist and learned relations hold, end to end on real footage.

The stores stay in build/truth, so a second run extracts nothing. `truth.csv` is model-labelled:
each row is a track or a span, as seen in one frame, and whether it is right. Those marked
`released` are all the learned spans that version 0.1.0 gives from the same boxes.
"""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import vidgraph
from vidgraph.extractors.objects.boxes import iou
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stages.tracks import TracksSettings, TracksStage
from vidgraph.store.reader import Record, Store

from ..report import Row, main
from .captions import AMBIGUOUS, SALIENT, WORDS, held_out, mentions

STORES = Path(__file__).parents[2] / "build" / "truth"
CLIPS = 48
STUDIED = 12  # clips that, like DAVIS and the videos, some of the graph's doubts were drawn from
VIDEOS = "Megamind.avi", "dog_eating_854132.mp4", "gym_basketball.mp4", "v_GGSY1Qvo990.mp4"
SAME = 0.7  # the IoU at which a box is a labelled one
Label = dict[str, str]
Mentions = dict[str, Counter[str]]


def run(data: Path) -> Iterator[Row]:
    named = mentions(data / "msrvtt")
    files = held_out(data / "msrvtt", named)[:CLIPS]
    clips = _extract("msrvtt", files, {"frames.count": 16})
    yield from caption_rows(clips, named, mentions(data / "msrvtt", AMBIGUOUS))
    davis = sorted((data / "davis" / "JPEGImages" / "480p").iterdir())
    stores = (
        clips,
        _extract("davis", davis, {"frames.step": 12}),
        _extract("videos", [data / "videos" / name for name in VIDEOS], {"frames.count": 16}),
    )
    with Path(__file__).with_suffix(".csv").open() as file:
        labels = list(csv.DictReader(file))
    videos = {id: store[id] for store in stores for id in store.ids}
    yield from track_rows(videos, [row for row in labels if not row["predicate"]])
    for ids in list(videos), [file.stem for file in files[STUDIED:]]:
        own = [row for row in labels if row["predicate"] and row["video"] in ids]
        yield from span_rows({id: videos[id] for id in ids}, own)


def _extract(name: str, sources: list[Path], settings: dict[str, Any]) -> Store:
    path = STORES / f"{name}.zarr"
    outcome = vidgraph.extract(sources, path, "default", settings, only="graph")
    if outcome.failures:
        raise RuntimeError(outcome.failures)
    return vidgraph.open(path)


def _share(right: Sequence[bool]) -> str:
    return f"{sum(right)} of {len(right)}, {sum(right) / max(len(right), 1):.0%}"


def caption_rows(store: Store, named: Mentions, plainly: Mentions) -> Iterator[Row]:
    """A thing is a label in a clip, however many tracks have it."""
    plain = TracksStage("tracks", TracksSettings(check=False))
    plain.runtime = Runtime({"labels": store.labels})
    tracked, unchecked, related, salient = set(), set(), set(), set()
    for id in store.ids:
        video = store[id]
        tracked |= {(id, store.labels[label]) for label in video["tracks/labels"]}
        unchecked |= {(id, store.labels[label]) for label in plain.compute(video)["labels"]}
        related |= {(id, span.object_label) for span in video.spans(kind="learned")}
        salient |= {(id, name) for name, count in plainly[id].items() if count >= SALIENT}

    def supported(things: set[tuple[str, str]]) -> str:
        return _share([named[id][name] > 0 for id, name in things if name in WORDS])

    found, all_found = (_share([s in each for s in salient]) for each in (tracked, unchecked))
    work = f"MSR-VTT, {len(store)} clips"
    peer = f"unchecked {supported(unchecked)}"
    yield Row(f"{work}: tracked things that a caption names", supported(tracked), peer, "goal 90%")
    yield Row("The same, of things in learned relations", supported(related), "", "goal 90%")
    yield Row("Salient things that are tracked", found, f"unchecked {all_found}", "goal 60%")


def identity(video: Record, frame: str, box: str) -> tuple[int, int]:
    """The row of a labelled frame, and the id of the track that has the labelled box, or -1."""
    t = video["frames/index"].tolist().index(int(frame))
    ids = video["tracks/ids"][t]
    overlaps = iou(np.array(box.split(), float), video["objects/boxes"][t]) * (ids >= 0)
    return t, int(ids[overlaps.argmax()]) if overlaps.max() >= SAME else -1


def track_rows(videos: dict[str, Record], labels: list[Label]) -> Iterator[Row]:
    judged = []
    for row in labels:
        video = videos[row["video"]]
        _, track = identity(video, row["frame"], row["box"])
        if track >= 0 and video.store.labels[video["tracks/labels"][track]] == row["label"]:
            judged.append((video["tracks/scores"][track], row["right"] == "1"))
    for low, high in (0.5, 0.8), (0.8, 0.95), (0.95, 1):
        band = [(score, right) for score, right in judged if low < score <= high]
        said = f"mean score {sum(score for score, _ in band) / max(len(band), 1):.0%}"
        work = f"Tracks that score {low} to {high}, and are right"
        yield Row(work, _share([right for _, right in band]), "", said)


def verdicts(video: Record, labels: list[Label]) -> Iterator[tuple[Any, list[bool]]]:
    """Each learned span, with what its labels say."""
    keyed = []
    for row in labels:
        t, subject = identity(video, row["frame"], row["subject_box"])
        target = identity(video, row["frame"], row["box"])[1]
        keyed.append((t, (subject, row["predicate"], target, row["label"]), row["right"] == "1"))
    for span in video.spans(kind="learned"):
        own = *span[:3], span.object_label
        yield (
            span,
            [right for t, key, right in keyed if key == own and span.first <= t <= span.last],
        )


def span_rows(videos: dict[str, Record], labels: list[Label]) -> Iterator[Row]:
    """A span counts as right if all of its labels are."""
    spans = [
        each
        for id, video in videos.items()
        for each in verdicts(video, [row for row in labels if row["video"] == id])
    ]
    right = [all(said) for _, said in spans if said]
    sure = [all(said) for span, said in spans if said and span.score > 0.9]
    before = [row["right"] == "1" for row in labels if row["released"] == "1"]
    work = f"Learned spans of {len(videos)} videos that are right"
    yield Row(work, _share(right), f"0.1.0 {_share(before)}", "goal 85%")
    yield Row("Right ones, against 0.1.0's", f"{sum(right) / sum(before):.0%}", "", "goal 67%")
    yield Row("Those that score over 0.9, and are right", _share(sure), "", "goal 90%")
    yield Row("Spans that have no label, and do not count", str(len(spans) - len(right)), "", "")


if __name__ == "__main__":
    main(run)
