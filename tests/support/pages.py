"""A store whose every shot, track and relation is known, for the page and the notebook."""

import numpy as np

from support.stores import LABELS, PREDICATES, axes_of, declare, source_of, specs
from vidgraph.store.format.spec import Fingerprint, StageSpec
from vidgraph.store.writer import Writer

INDEX = np.arange(8) * 10 + 5  # of 80 frames, at 25 a second
SHOTS = [0, 37, 41, 44]  # The second and third have no sampled frame.
KEYFRAMES = [11, 12, 13, 39, 78]
SAID = [(0.1, 0.7, "Look at that dog."), (2.3, 2.5, "It carries a newspaper!")]
SLOTS = 16


def grey(record, numbers, shape=(24, 32, 3)):
    """A decoder: frame n has the grey level 3 n."""
    return ((n, n / 25, np.full(shape, 3 * n, np.uint8)) for n in numbers)


def tracked(labels, spans, lives=None):
    """Arrays for tracks with these labels, which live from one row to another, and for spans of
    (subject, predicate, object, first, last, score). The last slot has a box that has no track."""
    ids = np.full((len(INDEX), SLOTS), -1, np.int32)
    for track, (first, last) in enumerate(lives or [(0, 7)] * len(labels)):
        for t in range(first, last + 1):
            ids[t, (ids[t] >= 0).sum()] = track
    corner = np.stack([ids % 5 * 60 + np.arange(8)[:, None], ids // 5 % 4 * 55 + 20], -1)
    valid, names = ids >= 0, np.array([*map(LABELS.index, labels), LABELS.index("car")], np.int32)
    valid[:, -1] = True
    rows = [(s, PREDICATES.index(p), o, first, last) for s, p, o, first, last, _ in spans]
    edges = [
        ((t, ids[t].tolist().index(s), p, ids[t].tolist().index(o)), span[-1])
        for (s, p, o, first, last), span in zip(rows, spans, strict=True)
        for t in range(first, last + 1)
    ]
    return {
        "frames/index": INDEX,
        "frames/time": INDEX / 25,
        "frames/size": np.array([320, 240]),
        "shots/start": np.array(SHOTS),
        "keyframes/index": np.array(KEYFRAMES),
        "keyframes/time": np.array(KEYFRAMES) / 25,
        "objects/boxes": np.concatenate([corner, corner + 45], -1).astype(np.float32),
        "objects/scores": np.where(ids >= 0, 0.9, 0.98).astype(np.float32),
        "objects/labels": names[ids],
        "objects/valid": valid,
        "tracks/ids": ids,
        "tracks/labels": names[:-1],
        "graph/edges": np.array([edge for edge, _ in edges], np.int32).reshape(-1, 4),
        "graph/scores": np.array([score for _, score in edges], np.float32),
        "graph/spans": np.array(rows, np.int32).reshape(-1, 5),
        "graph/span_scores": np.array([span[-1] for span in spans], np.float32),
    }


def crowd(seed=0):
    """Up to 14 tracks at once, which come and go, with relations at random."""
    rng = np.random.default_rng(seed)
    lives = [(0, 7)] * 9 + [(0, 3), (0, 2), (1, 4), (2, 5), (2, 7), (5, 7), (6, 7)]
    spans = {}
    while len(spans) < 45:
        s, o = rng.choice(len(lives), 2, replace=False).tolist()
        first, last = max(lives[s][0], lives[o][0]), min(lives[s][1], lives[o][1])
        if first <= last:
            first = int(rng.integers(first, last + 1))
            predicate = str(rng.choice(PREDICATES))
            spans[s, predicate, o] = first, min(last, first + 3), rng.uniform(0.5, 1)
    labels = rng.choice(["person", "traffic light", "bicycle"], len(lives)).tolist()
    return tracked(labels, [(*triple, *rest) for triple, rest in spans.items()], lives)


def spoken():
    start, end, text = zip(*SAID, strict=True)
    arrays = {"start": np.array(start), "end": np.array(end), "text": np.array(text, "T")}
    return {f"speech/{name}": array for name, array in arrays.items()}


def write_store(path, videos, stages, axes=None, failures=None):
    declare(path, stages)
    writer = Writer(path)
    for id, arrays in videos.items():
        named = {name: (axes or {}).get(name, axes_of(name)) for name in arrays}
        writer.add(id, 1, arrays, named, source_of(id), None)
        writer.locate(id, 1, source_of(id), Fingerprint(1, 1, 1))
    for id, cause in (failures or {}).items():
        writer.fail(id, "frames", cause)
    writer.close()


def write_story(path):
    """Five videos, and twelve failures of one cause."""
    walk = [(0, "ride", 1, 5, 6, 0.87), (2, "approaches", 0, 0, 1, 0.64), (0, "near", 2, 0, 7, 0.5)]
    mine = {"mine/level": np.array([0, 1, 4, 9, np.nan, 25, 36, 49]), "mine/wide": np.ones((8, 9))}
    videos = {
        "a walk": tracked(["person", "bicycle", "dog"], walk) | spoken() | mine,
        "carry": tracked(["person"], []),
        "circus": tracked(["dog", "bicycle"], [(0, "ride", 1, 2, 3, 0.7)]),
        "crowd": crowd(),
        "drive": tracked(["person", "car"], [(0, "ride", 1, 0, 7, 0.9)]),
    }
    stages = [spec for spec in specs(SLOTS) if f"{spec.name}/" in " ".join(videos["carry"])]
    stages += [StageSpec("speech"), StageSpec("mine", needs=("frames",))]
    failures = {f"cut{n}": f"/videos/cut{n}.mp4: {n} of 80 frames decode" for n in range(12)}
    write_store(path, videos, stages, dict.fromkeys(mine, ("frame",)), failures)
    return videos
