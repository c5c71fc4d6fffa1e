"""Giving a detector's best distinct boxes their slots, on its device and without waiting for it."""

import torch
from torch import Tensor

from .detectors.base import Candidates
from .selection import Selection

# Two confident boxes with different labels may be a rider and the ridden, so they must all but
# coincide to count as one thing.
CONFIDENT = 0.5
COINCIDENT = 0.9


def fill_slots(guesses: Candidates, selection: Selection) -> Tensor:
    """(B, n, 7): each slot's xyxy, score, label, and 1 if it is filled. n is `count` at the most.

    A box is dropped if its IoU with a better one exceeds `overlap` or, where it is confidently
    something else, `COINCIDENT`. If a guess is not finite, neither is the frame's first score.
    """
    rows = torch.cat([guesses.boxes, guesses.scores[..., None], guesses.labels[..., None]], 2)
    is_sound = rows.isfinite().flatten(1).all(1)
    rows = rows.nan_to_num(0, 0, 0)
    starts, ends, scores, labels = rows[..., :2], rows[..., 2:4], rows[..., 4], rows[..., 5]
    areas = (ends - starts).prod(2)
    table = torch.cat([rows, areas[..., None]], 2)
    free = (scores >= 0) & (ends > starts).all(2)
    lenient = torch.where(
        scores >= CONFIDENT, max(selection.overlap, COINCIDENT), selection.overlap
    )
    picks, filled = [], []
    for _ in range(min(selection.count, rows.shape[1])):
        found, place = free.max(1, keepdim=True)  # the first, as the best come first
        best = table.take_along_dim(place[..., None], 1)
        sides = ends.minimum(best[..., 2:4]) - starts.maximum(best[..., :2])
        shared = sides.clamp_(min=0).prod(2)
        overlaps = (shared / (best[..., 6] + areas - shared)).clamp_(max=1)
        free = free & (overlaps <= lenient.masked_fill(labels == best[..., 5], selection.overlap))
        free.scatter_(1, place, False)
        picks.append(best)
        filled.append(found)
    slots, valid = torch.cat(picks, 1), torch.cat(filled, 1)
    if selection.threshold is not None:
        valid[:, selection.least :] &= slots[:, selection.least :, 4] >= selection.threshold
    slots[..., 6] = valid
    slots = slots.masked_fill(~valid[..., None], 0)
    slots[:, 0, 4].masked_fill_(~is_sound, torch.nan)
    slots[:, 0, 6].masked_fill_(~is_sound, 1)
    return slots
