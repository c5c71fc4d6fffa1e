"""The two rules that score a box as the continuation of a track."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..objects.boxes import centre, iou, sides, size, stabilise
from .appearance import fit_metric, unit
from .sightings import Sightings

# Weights are in units of cosine. They are round values from ranges over which the results on
# PETS09-S2L1 and TUD-Stadtmitte barely move; _RELABEL comes from looking at other videos.
_OVERLAP = 0.25  # of IoU, when λ is 1
_SHARPNESS = 5.0  # the power that IoU is raised to after a long gap
_STRAY = 0.1  # of the log of the squared distance from the expected place, in reaches
_JITTER, _SPEED = 0.2, 1.0  # the reach: sizes, and sizes a second
_GROWTH = 1.0  # of the log of the change in size
_RELABEL = 0.4  # for another label: detectors do waver between car and truck
_MISSED = 0.2  # for a track that has been missing for a second: it may have left
_YOUNG = 0.1  # for a track of one box, so that a stray box does not take over an identity
_COAST = 4.0  # seconds over which a velocity is trusted
_STEADY = 0.5  # seconds over which it is averaged
_MEMORY, _MOST_NEW = 2.0, 0.2  # a look is averaged over so many seconds, or over five sightings


@dataclass
class Tracks:
    """What is remembered of n tracks. A box just seen is a track with no past."""

    look: NDArray  # (n, d) unit vectors
    boxes: NDArray  # (n, 2, 4) when last seen: in the frame, and in the shot's first frame
    velocity: NDArray  # (n, 2, 2) pixels a second, in the same two views
    watched: NDArray  # (n,) seconds from the first sighting to the last
    count: NDArray  # (n,) sightings
    time: NDArray  # (n,) of the last
    step: NDArray  # (n,) how many distinct frames came before the last
    shot: NDArray
    label: NDArray

    def __getitem__(self, rows: NDArray) -> Self:
        return type(self)(**{name: array[rows] for name, array in vars(self).items()})

    def __setitem__(self, rows: NDArray, other: Self) -> None:
        for name, array in vars(self).items():
            array[rows] = getattr(other, name)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            **{name: np.concatenate([a, getattr(other, name)]) for name, a in vars(self).items()}
        )


class Rule:
    """VGT's (Xiao et al., 2022): cosine of RoI features + λ·IoU, with the last box alone."""

    least = 0.8  # a box that scores no more starts a new identity

    def __init__(self, seen: Sightings, usable: NDArray, iou_weight: float) -> None:
        self.seen = seen
        self.iou_weight = iou_weight
        self._views = np.stack([seen.boxes, stabilise(seen.boxes, seen.camera)], 2).astype(float)

    def embed(self, looks: NDArray) -> NDArray:
        return unit(looks.astype(np.float32))

    def start(self, t: int, slots: NDArray) -> Tracks:
        n = len(slots)
        return Tracks(
            look=self.embed(self.seen.looks[t, slots]),
            boxes=self._views[t, slots],
            velocity=np.zeros((n, 2, 2)),
            watched=np.zeros(n),
            count=np.ones(n, int),
            time=np.full(n, self.seen.times[t]),
            step=np.full(n, self.seen.steps[t]),
            shot=np.full(n, self.seen.shots[t]),
            label=self.seen.labels[t, slots],
        )

    def score(self, old: Tracks, new: Tracks) -> NDArray:
        """(old, new): higher is likelier the same object."""
        overlap = iou(old.boxes[:, None, 0], new.boxes[None, :, 0])
        return old.look @ new.look.T + self.iou_weight * overlap

    def extend(self, old: Tracks, new: Tracks) -> Tracks:
        """Row by row, `old` after it was seen again as `new`."""
        return new


class AdaptiveRule(Rule):
    """Cosine + λ·IoU too, with both terms adapted to the video and to the time between frames."""

    least = 0.0

    def __init__(self, seen: Sightings, usable: NDArray, iou_weight: float) -> None:
        super().__init__(seen, usable, iou_weight)
        self._metric = fit_metric(seen.looks, usable, seen.distinct)

    def embed(self, looks: NDArray) -> NDArray:
        return self._metric(looks)

    def score(self, old: Tracks, new: Tracks) -> NDArray:
        place = np.where(old.shot[:, None] == new.shot, self._place(old, new), 0)
        relabelled = old.label[:, None] != new.label
        steps = np.maximum(new.step - old.step[:, None], 1)
        unseen = abs(new.time - old.time[:, None]) * (1 - 1 / steps)
        doubt = _MISSED * np.minimum(unseen, 1) + _YOUNG / old.count[:, None]
        return old.look @ new.look.T + self.iou_weight * place - _RELABEL * relabelled - doubt

    def _place(self, old: Tracks, new: Tracks) -> NDArray:
        """(old, new): IoU with where each track should be by now, less what it misses by."""
        elapsed = abs(new.time - old.time[:, None])[..., None]
        coast = _COAST * -np.expm1(-elapsed[..., None] / _COAST)
        expected, found = old.boxes[:, None] + np.tile(old.velocity, 2)[:, None] * coast, new.boxes
        # After a long gap a partial overlap is chance; an exact one is a thing that stood still.
        overlap = iou(expected, found) ** (_SHARPNESS - (_SHARPNESS - 1) / (1 + elapsed))
        reach = (size(expected) + size(found)) / 2 * (_JITTER + _SPEED * elapsed)
        stray = np.log1p(np.square(centre(found) - centre(expected)).sum(-1) / reach**2)
        # The side that changed less: a stride, a turn or an occlusion changes only one.
        growth = abs(np.log(sides(found) / sides(expected))).min(-1) / (1 + elapsed)
        # The better of two views: scenery stays put in one, what the camera follows in the other.
        return (_OVERLAP * overlap - _STRAY * stray - _GROWTH * growth).max(-1)

    def extend(self, old: Tracks, new: Tracks) -> Tracks:
        elapsed = np.maximum(new.time - old.time, 1e-3)
        count = old.count + 1
        moved = (centre(new.boxes) - centre(old.boxes)) / elapsed[:, None, None]
        trust = elapsed / (elapsed + np.minimum(old.watched + 0.1, _STEADY))
        share = np.maximum(1 / count, np.minimum(elapsed / _MEMORY, _MOST_NEW))
        return replace(
            new,
            look=unit(old.look + share[:, None].astype(np.float32) * (new.look - old.look)),
            velocity=old.velocity + trust[:, None, None] * (moved - old.velocity),
            watched=old.watched + elapsed,
            count=count,
        )
