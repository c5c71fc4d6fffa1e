"""Synthetic stores that look like extracted ones, written by the real Writer."""

import zlib
from contextlib import contextmanager
from unittest import mock

import numpy as np

import vidgraph
from vidgraph.store.format.catalogue import check_target
from vidgraph.store.format.files import Folder
from vidgraph.store.format.spec import Fingerprint, Source, StageSpec
from vidgraph.store.writer import Proposal, Writer, adopt

LABELS = ["nothing", "person", "bicycle", "car", "dog", "traffic light", "object"]
PREDICATES = ["left of", "above", "near", "ride", "approaches"]
SIZE = (320, 240)
F = ("frames",)
PER_FRAME = (
    "frames/index",
    "frames/time",
    "shots/of_frame",
    "shots/camera",
    "appearance",
    "motion",
)


def specs(slots=6, clip_length=4):
    return [
        StageSpec("frames", {"count": 8}),
        StageSpec("shots", needs=F),
        StageSpec("appearance", {"model": "synthetic"}, {"model": "0" * 64}, F),
        StageSpec("motion", {"model": "synthetic"}, needs=F),
        StageSpec("objects", {"count": slots}, needs=F, vocabulary={"labels": LABELS}),
        StageSpec("tracks", {"clip_length": clip_length}, needs=(*F, "objects", "shots")),
        StageSpec("keyframes", needs=(*F, "shots")),
        StageSpec("graph", needs=(*F, "objects", "tracks"), vocabulary={"predicates": PREDICATES}),
        StageSpec("vectors", needs=(*F, "graph", "objects"), shared=True),
    ]


def declare(path, stages, tables=None):
    """Give the store these stages, whatever it had."""
    before = vidgraph.open(path).stages if check_target(path) else {}
    adopt(path, Proposal(stages, before, tables or {}))


def axes_of(name):
    if name.startswith("objects/") or name in ("tracks/ids", "tracks/slots"):
        return "frame", "slot"
    return ("frame",) * name.startswith(PER_FRAME)


def put(writer, id, arrays, footage=1, source=None, stored=None):
    """Add arrays as a worker does."""
    source = source or source_of(id)
    writer.add(id, footage, arrays, {name: axes_of(name) for name in arrays}, source, stored)
    if stored is None:
        writer.locate(id, footage, source, Fingerprint(footage, 1, footage))


def video_arrays(id, frames=8, slots=6, width=16, clip_length=4, seed=0):
    """Every array of one video: a few objects that drift, in slots shuffled from frame to frame."""
    rng = np.random.default_rng([zlib.crc32(id.encode(errors="surrogatepass")), seed])
    count = int(rng.integers(min(2, slots), max(min(2, slots), slots - 1) + 1))
    index = np.arange(frames, dtype=np.int64) * 10 + 5
    corner = rng.uniform(20, 130, (count, 2)) + rng.uniform(-15, 15, (count, 2)) * np.linspace(
        0, 1, frames
    ).reshape(-1, 1, 1)
    boxes = np.concatenate([corner, corner + rng.uniform(30, 90, (count, 2))], -1)
    labels = rng.integers(1, len(LABELS) - 1, count)
    who = np.stack([rng.permutation(count) for _ in range(frames)])  # the identity in each slot
    where = np.argsort(who, axis=1)
    t = np.arange(frames)[:, None]

    def slotted(values, dtype, empty=0):
        out = np.full((frames, slots, *values.shape[2:]), empty, dtype)
        out[:, :count] = values
        return out

    def features(*shape):
        return rng.standard_normal((*shape, width), np.float32).astype(np.float16)

    order = np.tile(np.arange(slots, dtype=np.int32), (frames, 1))
    order[:, :count] = where[t, who[np.arange(frames) // clip_length * clip_length]]
    spans = [(s, rng.integers(len(PREDICATES)), s + 1, 0, frames - 1) for s in range(count - 1)]
    edges = [(f, where[f, s], p, where[f, o]) for f in range(frames) for s, p, o, _, _ in spans]
    second = np.arange(frames) >= clip_length * max(1, frames // clip_length // 2)
    starts = np.array([0, *index[second][:1] - 5], np.int64)
    keyframes = np.sort(rng.choice(frames * 10, rng.integers(1, 5), replace=False))
    disc = np.hypot(*np.mgrid[-1:1:14j, -1:1:14j]) < 0.9
    return {
        "frames/index": index,
        "frames/time": index / 25,
        "frames/size": np.array(SIZE, np.int32),
        "shots/start": starts,
        "shots/of_frame": second.astype(np.int32),
        "shots/camera": np.tile(np.array([1, 0, 0], np.float32), (frames, 1)),
        "appearance/features": features(frames),
        "motion/features": features(frames),
        "objects/boxes": slotted(boxes[t, who], np.float32),
        "objects/scores": slotted(-np.sort(-rng.uniform(0.7, 1, (frames, count))), np.float32),
        "objects/labels": slotted(labels[who], np.int32),
        "objects/valid": slotted(np.ones((frames, count)), bool),
        "objects/features": slotted(features(frames, count), np.float16),
        "objects/descriptors": slotted(features(count)[who][..., :8], np.float16),
        "objects/masks": slotted(np.tile(disc * 255, (frames, count, 1, 1)), np.uint8),
        "tracks/slots": order,
        "tracks/ids": slotted(who, np.int32, -1),
        "tracks/labels": labels.astype(np.int32),
        "keyframes/shots": starts,
        "keyframes/index": keyframes,
        "keyframes/time": keyframes / 25,
        "keyframes/features": features(len(keyframes)),
        "graph/edges": np.array(edges, np.int32).reshape(-1, 4),
        "graph/scores": rng.uniform(0.5, 1, len(edges)).astype(np.float32),
        "graph/spans": np.array(spans, np.int32).reshape(-1, 5),
        "graph/span_scores": rng.uniform(0.5, 1, len(spans)).astype(np.float32),
    }


def source_of(id, frames=8):
    return Source(f"/videos/{id}.mp4", None, None, None, "pyav", frames * 10, frames * 0.4)


def only(arrays, *stages):
    return {name: array for name, array in arrays.items() if name.split("/")[0] in stages}


def make_store(
    path,
    videos=6,
    frames=8,
    slots=6,
    width=16,
    clip_length=4,
    per_part=4,
    stages=None,
    failures=None,
    paths=None,
):
    """Write a store and return what it holds: {id: {array name: array}}.

    `videos` is a count or the ids; `frames` is one length or one a video; `stages` names those to
    keep (default: all); `failures` maps ids to causes; `paths` maps ids to source files.
    """
    ids = [f"video{i:03d}" for i in range(videos)] if isinstance(videos, int) else list(videos)
    lengths = [frames] * len(ids) if isinstance(frames, int) else frames
    kept = [spec for spec in specs(slots, clip_length) if stages is None or spec.name in stages]
    rng = np.random.default_rng(0)
    tables = {
        "vectors/labels": rng.standard_normal((len(LABELS), 300), np.float32),
        "vectors/predicates": rng.standard_normal((len(PREDICATES), 300), np.float32),
    }
    declare(path, kept, tables)
    writer, written = Writer(path), {}
    for number, (id, length) in enumerate(zip(ids, lengths, strict=True), 1):
        arrays = video_arrays(id, length, slots, width, clip_length)
        written[id] = only(arrays, *(spec.name for spec in kept))
        source = source_of(id, length)
        put(
            writer,
            id,
            written[id],
            1,
            source._replace(path=str((paths or {}).get(id, source.path))),
        )
        if number % per_part == 0:
            writer.close()
    for id, cause in (failures or {}).items():
        writer.fail(id, "frames", cause)
    writer.close()
    return written


def assert_holds(store, written):
    """The store has exactly these videos, with exactly these arrays."""
    assert store.ids == sorted(written)
    assert_holds_some(store, written)


def assert_holds_some(store, written):
    for id, arrays in written.items():
        assert sorted(store[id]) == sorted(arrays), id
        for name, array in arrays.items():
            np.testing.assert_array_equal(store[id][name], array, f"{id} {name}", strict=True)


SMALL = ("frames", "shots", "objects", "tracks")


def add_video(writer, id, footage=1, seed=0, stages=SMALL, stored=None):
    """Add some stages of a synthetic video, and return their arrays."""
    arrays = only(video_arrays(id, seed=seed), *stages)
    put(writer, id, arrays, footage, stored=stored)
    return arrays


def commit_video(path, id, **options):
    """The same as a run of its own."""
    writer = Writer(path)
    stored = None if "frames" in options.get("stages", SMALL) else vidgraph.open(path)[id]
    arrays = add_video(writer, id, stored=stored, **options)
    writer.close()
    return arrays


def parts_of(path, stage):
    return sorted(part for part in (path / stage).glob("*-*-*") if part.is_dir())


def flip(file, offset=0):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)


def files_of(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


@contextmanager
def at_every_step(check):
    """Call `check` before each change to a local store: it sees what a kill there would leave."""
    steps, checking = [], []

    def watched(method):
        def run(folder, path, *args, **options):
            if not checking:
                checking.append(path)
                check()
                steps.append(checking.pop())
            return method(folder, path, *args, **options)

        return run

    names = "write", "publish", "remove", "remove_tree", "move_tree"
    with mock.patch.multiple(Folder, **{name: watched(getattr(Folder, name)) for name in names}):
        yield steps
    check()
