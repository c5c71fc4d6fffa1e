"""Choosing keyframes among candidates, by the cosine distance of their network features."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .candidates import Candidates

Method = Literal["shot", "change", "coverage"]

# Cosine distances. With ResNet-50, unrelated pictures are about 0.85 apart.
DUPLICATE = 0.03
CHANGE = 0.25
LOOKALIKE = 0.4  # distance times grey levels of difference: a network frets over dark pictures
WORTHWHILE = 0.4  # distance times seconds that a frame must save when there is no budget
NEIGHBOURS = 512  # a candidate is compared with so many around it, which keeps the work linear
_MOVE = 12  # candidates that a keyframe may move by


class _Cover:
    """The keyframes so far, and how far each candidate is from the nearest of them."""

    def __init__(self, candidates: Candidates, features: NDArray[Any], spacing: float) -> None:
        self.candidates, self.spacing = candidates, spacing
        count = len(features)
        self.width = min(count, NEIGHBOURS)
        self.firsts = (np.arange(count) - self.width // 2).clip(0, count - self.width)
        # Features share an offset, most of all after a ReLU. Without it, unrelated pictures are
        # about 1 apart in any network.
        unit = features.astype(np.float32)
        unit -= unit.mean(1, keepdims=True)
        unit[~unit.any(1)] = 1  # frames that stir nothing in the network are all alike
        unit /= np.linalg.norm(unit, axis=1, keepdims=True)
        self.distances = np.empty((count, self.width), np.float32)
        for i in range(count):
            self.distances[i] = 1 - unit[self.around(i)] @ unit[i]
        self.nearest = np.ones(count, np.float32)
        self.chosen = np.zeros(count, bool)

    def around(self, i: int) -> slice:
        return slice(self.firsts[i], self.firsts[i] + self.width)

    def distance(self, i: int, j: int) -> float:
        place = j - self.firsts[i]
        return float(self.distances[i, place]) if 0 <= place < self.width else 1.0

    def gain(self, i: int) -> float:
        near = self.around(i)
        saved = np.maximum(self.nearest[near] - self.distances[i], 0)
        return float(saved @ self.candidates.seconds[near])

    def is_duplicate(self, i: int) -> bool:
        """Whether a keyframe is the same picture, to the network or to the eye."""
        near, looks = self.around(i), self.candidates.looks
        chosen = self.chosen[near]
        levels = np.sqrt(np.square(looks[near][chosen] - looks[i]).mean(1))
        alike = levels * self.distances[i, chosen] < LOOKALIKE
        return bool(self.nearest[i] < self.spacing or alike.any())

    def add(self, i: int) -> None:
        self.chosen[i] = True
        near = self.around(i)
        self.nearest[near] = np.minimum(self.nearest[near], self.distances[i])

    def remove(self, i: int) -> None:
        self.chosen[i] = False
        self.nearest[self.around(i)] = 1
        first = max(0, i - 2 * self.width)
        for j in first + np.flatnonzero(self.chosen[first : i + 2 * self.width]):
            self.add(int(j))

    def improve(self, i: int) -> None:
        """Move a keyframe within its shot, now that the others are known."""
        self.remove(i)
        shots = self.candidates.shots
        nearby = range(max(0, i - _MOVE), min(len(shots), i + _MOVE + 1))
        pool = [j for j in nearby if shots[j] == shots[i] and not self.is_duplicate(j)]
        self.add(max([i, *pool], key=self.gain))

    def fill(self, pool: Iterable[int], budget: int, least: float, distinct: bool = True) -> None:
        """Add the best of the pool, one by one. Gains only fall, so few need recomputing."""
        heap = sorted((-self.gain(i), i) for i in pool if not self.chosen[i])
        room = budget - int(self.chosen.sum())
        while heap and room > 0 and -heap[0][0] >= least:
            _, i = heapq.heappop(heap)
            gain = self.gain(i)
            if heap and (-gain, i) > heap[0]:
                heapq.heappush(heap, (-gain, i))
            elif gain >= least and not (distinct and self.is_duplicate(i)):
                self.add(i)
                room -= 1


def _typical(cover: _Cover, members: NDArray[np.int64]) -> int:
    """The member that is closest to the others, each counted for its seconds."""
    seconds = np.zeros(len(cover.chosen))
    seconds[members] = cover.candidates.seconds[members]
    closeness = [(1 - cover.distances[i]) @ seconds[cover.around(i)] for i in members]
    return int(members[np.argmax(closeness)])


def _changes(cover: _Cover) -> list[int]:
    """The first candidate, and each that is far from the last one taken."""
    taken = [0]
    for i in range(1, len(cover.chosen)):
        if cover.distance(i, taken[-1]) > CHANGE:
            taken.append(i)
    return taken


def select(
    candidates: Candidates, features: NDArray[Any], methods: Collection[Method], budget: int | None
) -> NDArray[np.int64]:
    """Positions of the keyframes, in order, among C candidates with (C, D) `features`."""
    count = len(features)
    # Nobody asked for many frames, so a long calm shot should not get them by its length alone.
    cover = _Cover(candidates, features, DUPLICATE if budget else CHANGE / 2)
    most = budget or count
    if "shot" in methods or ("coverage" in methods and budget):
        shots = np.split(np.arange(count), np.flatnonzero(np.diff(candidates.shots)) + 1)
        cover.fill([_typical(cover, members) for members in shots], most, 0, distinct=False)
    changes = _changes(cover) if "change" in methods else []
    cover.fill(changes, most, 0)
    if "coverage" in methods:
        cover.fill(range(count), 1, 0)
        cover.fill(range(count), most, 0 if budget else WORTHWHILE)
        for _ in range(2):
            for i in np.setdiff1d(np.flatnonzero(cover.chosen), changes):
                cover.improve(int(i))
    return np.flatnonzero(cover.chosen)
