"""Identities through a whole video."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .assignment import Assignment, match
from .rules import Rule, Tracks

_MISSES = 2  # sampled frames that a track may miss, however far apart they are


class _Sweep(NamedTuple):
    """One pass through the frames, forwards or backwards, over boxes numbered in order of time."""

    tracks: Tracks  # for each box, its track as far as that box
    live: dict[int, NDArray]  # for each frame: its boxes, then the latest of each track it lacks
    origins: NDArray  # for each box, the first of its track


def follow(rule: Rule, usable: NDArray, assignment: Assignment, max_gap: float) -> NDArray:
    """(T, N) ids of the `usable` boxes, counting from 0 in order of appearance; -1 for the rest.

    A track ends at a cut, or once it has gone unseen for `max_gap` seconds.
    """
    seen = rule.seen
    steps, slots = np.nonzero(usable[seen.distinct])
    boxes = rule.start(seen.distinct[steps], slots)
    frames = np.split(np.arange(len(steps)), np.flatnonzero(np.diff(steps)) + 1)
    ids, sweep = np.full((len(seen.distinct), usable.shape[1]), -1, np.int32), None
    if len(steps):
        for direction in rule.directions:
            sweep = _sweep(rule, boxes, frames[::direction], sweep, assignment, max_gap)
        assert sweep
        ids[steps, slots] = np.unique(sweep.origins, return_inverse=True)[1]
    return ids[seen.steps]


def _sweep(
    rule: Rule,
    boxes: Tracks,
    frames: list[NDArray],
    opposite: _Sweep | None,
    assignment: Assignment,
    max_gap: float,
) -> _Sweep:
    """Link each frame's boxes to the tracks so far.

    After an `opposite` sweep, a box stands for all of its track that is still to come, with that
    track's look and velocity. Tracks that resume later compete too, so a hidden object can wait for
    its own return instead of taking the nearest stranger.
    """

    def in_reach(old: NDArray, new: NDArray) -> NDArray:
        soon = abs(boxes.time[new] - boxes.time[old]) <= max_gap
        soon |= abs(boxes.step[new] - boxes.step[old]) <= 1 + _MISSES
        return soon & (boxes.shot[new] == boxes.shot[old])

    origins = np.arange(len(boxes.time))
    sweep, live = _Sweep(boxes[origins], {}, origins), origins[:0]
    for here in frames:
        live = live[in_reach(live, here[0])]
        coming = opposite.live[here[0]] if opposite else here
        scores = rule.score(sweep.tracks[live], (opposite.tracks if opposite else boxes)[coming])
        scores[~in_reach(live[:, None], coming)] = rule.least
        rows, columns = match(scores, assignment, rule.least)
        rows, found = rows[columns < len(here)], here[columns[columns < len(here)]]
        sweep.tracks[found] = rule.extend(sweep.tracks[live[rows]], boxes[found])
        origins[found] = origins[live[rows]]
        sweep.live[here[0]] = live = np.concatenate([here, np.delete(live, rows)])
    return sweep


def track_labels(ids: NDArray, labels: NDArray, scores: NDArray) -> NDArray[np.int32]:
    """(number of ids,): the label that each identity's boxes gave the most score to."""
    tracked = ids >= 0
    if not tracked.any():
        return np.empty(0, np.int32)
    pairs, which = np.unique(np.stack([ids[tracked], labels[tracked]]), axis=1, return_inverse=True)
    pairs = pairs[:, np.lexsort((-np.bincount(which.ravel(), scores[tracked]), pairs[0]))]
    return pairs[1, np.unique(pairs[0], return_index=True)[1]].astype(np.int32)
