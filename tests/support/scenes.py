"""Stored arrays of made-up scenes, for the stages that need no pixels."""

import numpy as np

from vidgraph.extractors.tracking.appearance import BANDS, WIDTH
from vidgraph.pipeline.runtime import Runtime
from vidgraph.pipeline.stages.tracks import TracksSettings, TracksStage


def moving(box, velocity, frames):
    """(frames, 4) boxes that shift by `velocity` pixels a frame."""
    return np.array(box, float) + np.arange(frames)[:, None] * np.tile(velocity, 2)


def scene(paths, fps=5, slots=6, labels=None, scores=None, looks=None, seed=0):
    """Objects on (T, 4) paths, NaN where hidden, in shuffled slots. "who" holds the truth.

    Objects with the same entry in `looks` look the same.
    """
    rng = np.random.default_rng(seed)
    paths = np.stack(paths, 1)
    frames, count, _ = paths.shape
    who = np.full((frames, slots), -1)
    for t in range(frames):
        present = rng.permutation(np.flatnonzero(np.isfinite(paths[t, :, 0])))
        who[t, : len(present)] = present
    valid, t = who >= 0, np.arange(frames)
    # About the spread of real descriptors, between objects and from frame to frame.
    kinds = rng.normal(0.1, 0.035, (count, BANDS * WIDTH))[looks or list(range(count))]
    descriptors = (kinds[who] + rng.normal(0, 0.02, (*who.shape, BANDS * WIDTH))) * valid[..., None]
    scores = np.broadcast_to(1.0 if scores is None else scores, (frames, count))
    return {
        "who": who,
        "frames/index": t,
        "frames/time": t / fps,
        "shots/of_frame": np.zeros(frames, int),
        "shots/camera": np.tile(np.float32([1, 0, 0]), (frames, 1)),
        "objects/boxes": np.where(valid[..., None], paths[t[:, None], who], 0).astype(np.float32),
        "objects/scores": (scores[t[:, None], who] * valid).astype(np.float32),
        "objects/labels": np.array(labels or [0] * count)[who] * valid,
        "objects/valid": valid,
        "objects/descriptors": descriptors.astype(np.float16),
        "objects/features": descriptors.astype(np.float16),
    }


def resampled(arrays, frames):
    return {name: array[frames] for name, array in arrays.items()}


def linked(arrays, vocabulary=None, **settings):
    """They are checked if the arrays have verdicts."""
    stage = TracksStage("tracks", TracksSettings(check="check/scores" in arrays, **settings))
    stage.runtime = Runtime(vocabulary or {"labels": [f"class {i}" for i in range(10)]})
    return stage.compute({name: arrays[name] for name in stage.needs})


def ids_of(arrays, ids, who):
    """The ids that one object was given, in order."""
    return list(dict.fromkeys(ids[arrays["who"] == who].tolist()))
