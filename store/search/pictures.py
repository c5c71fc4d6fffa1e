"""Narrowing a store down to the videos whose frames may match a text."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ..format.parts import Ints, Part
from ..format.snapshot import Snapshot
from .index import Index, blocks_of
from .matching import LOWERING, Floats, Query

CHUNK = 16  # frames in one mean, so that a moment of a long video still shows
AT_ONCE = 128  # means as floats, which then stay in the processor's cache


class Means(NamedTuple):
    """The direction of each run of a video's frames, in a byte a value."""

    codes: NDArray[np.int8]  # (n, D)
    scales: Floats  # (n,) that make the codes unit vectors
    rows: Ints  # (n,) of the part


class PictureIndex(Index[Means]):
    def summarise(self, part: Part) -> Means:
        width, runs = part.arrays["features"].shape[1], -(-_lengths(part) // CHUNK)
        total, done = int(runs.sum()), 0
        codes, scales = torch.empty(total, width, dtype=torch.int8), torch.empty(total)
        for frames, lengths in blocks_of(part, "features"):
            counts = -(-lengths // CHUNK)
            row = np.repeat(np.arange(len(lengths)), lengths)
            within = np.arange(len(frames)) - (lengths.cumsum() - lengths)[row]
            run = (counts.cumsum() - counts)[row] + within * counts[row] // lengths[row]
            sums = torch.zeros(int(counts.sum()), width)
            sums.index_add_(0, torch.from_numpy(run), torch.from_numpy(frames).float())
            sums.mul_(127 / sums.abs().amax(1, keepdim=True).clamp(min=1e-9)).round_()
            here = slice(done, done := done + len(sums))
            codes[here], scales[here] = sums, 1 / sums.norm(dim=1).clamp(min=1)
        return Means(codes.numpy(), scales.numpy(), np.repeat(np.arange(part.rows), runs))

    def rough_scores(self, snapshot: Snapshot, stage: str, query: Query) -> NDArray[np.float32]:
        """For each of the snapshot's videos, its best run's match; -inf if it lacks the stage."""
        vector = query.vector - LOWERING * query.everyday.mean(0)
        best = np.full(len(snapshot.keys) + 1, -np.inf, np.float32)
        for means, videos in self.parts(snapshot, stage):
            # On one thread: several would wait for each other at every block.
            blocks = np.split(means.codes, range(AT_ONCE, len(means.codes), AT_ONCE))
            products = np.concatenate([np.vecdot(b.astype(np.float32), vector) for b in blocks])
            np.maximum.at(best, videos[means.rows], products * means.scales)
        return best[:-1]


def _lengths(part: Part) -> Ints:
    starts, stops = part.extents("features")[:2]
    return stops - starts
